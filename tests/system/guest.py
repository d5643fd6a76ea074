"""A virtual machine with no network, driven through a root shell on a serial port."""

import json
import os
import select
import shlex
import subprocess
import time

from tests.system.image import BASE

PATIENCE = 900  # Emulation on a busy machine is very slow.
# All but the first two only save the emulator work.
_KERNEL_WORDS = (
    "root=/dev/vda console=ttyS0 quiet mitigations=off cryptomgr.notests nokaslr init_on_alloc=0 "
    "systemd.mask=e2scrub_reap.service systemd.mask=systemd-udev-trigger.service"
)
_SSH = "ssh -n -o BatchMode=yes -S /run/login owner@localhost"


class Guest:
    def __init__(self, disk):
        self.disk = disk
        self.console = disk.with_name("console.log")
        self._qemu = None
        self._unread = b""

    def boot(self):
        [kernel] = BASE.glob("boot/vmlinuz-*")
        [initrd] = BASE.glob("boot/initrd.img-*")
        machine = "qemu-system-x86_64 -accel tcg -smp 1 -m 1536 -nic none -display none"
        argv = [*machine.split(), "-monitor", "none", "-no-reboot", "-nodefaults"]
        argv += ["-kernel", kernel, "-initrd", initrd]
        argv += ["-append", _KERNEL_WORDS]
        argv += ["-drive", f"file={self.disk},format=raw,if=virtio"]
        argv += ["-serial", f"file:{self.console}", "-serial", "stdio"]
        self._qemu = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._unread = b""
        self._read_until(b"READY\n")

    def cut_power(self):
        """Lose all that the guest has not written to its disk."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.communicate()
            self._qemu = None

    def reboot(self):
        self._qemu.stdin.write(b"systemctl reboot\n")
        self._qemu.wait(PATIENCE)
        self.cut_power()
        self.boot()

    def root(self, command, code=0):
        """Run a command as root, and return all that it printed. With `code=None` it may fail."""
        line = f'sh -c {shlex.quote(command)} </dev/null 2>&1; echo "<ended $? >"\n'
        self._qemu.stdin.write(line.encode())
        printed = self._read_until(b"<ended ").strip()
        status = int(self._read_until(b" >\n"))
        print(f"$ {command}\n{printed}\n")
        assert code in (None, status), printed
        return printed

    def log_in(self):
        self.root(f"{_SSH} -M -N -f >/dev/null 2>&1")

    def log_out(self):
        self.root(f"{_SSH} -O exit")
        self.until("! loginctl list-sessions | grep -q owner")

    def owner(self, command, code=0):
        """Run a command in the owner's login."""
        return self.root(f"{_SSH} {shlex.quote(f'PATH=~/.local/bin:$PATH; {command}')}", code)

    def json(self, command, code=0):
        return json.loads(self.owner(f"{command} --json 2>/dev/null", code))

    def su(self, command, code=0):
        """Run a command as the owner, with none of a login's variables."""
        bare = "env -i HOME=/home/owner PATH=/home/owner/.local/bin:/usr/bin:/bin"
        as_owner = "setpriv --reuid owner --regid owner --init-groups"
        return self.root(f"{as_owner} {bare} sh -c {shlex.quote(command)}", code)

    def until(self, condition):
        self.root(f"until {condition}; do sleep 1; done")

    def _read_until(self, mark):
        deadline = time.monotonic() + PATIENCE
        while mark not in self._unread:
            left = max(0, deadline - time.monotonic())
            assert select.select([self._qemu.stdout], [], [], left)[0], self._unread.decode()
            chunk = os.read(self._qemu.stdout.fileno(), 65536)
            assert chunk, f"The guest has stopped. See {self.console}"
            self._unread += chunk
        before, _, self._unread = self._unread.partition(mark)
        return before.decode(errors="replace")
