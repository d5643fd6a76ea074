"""A `systemctl` and a `launchctl` that really run a unit's command, with only its environment.

Called as `standin_manager.py systemctl|launchctl|loginctl|journalctl ARGUMENT...`. Its state is in
$HOME/manager, where a test may put `no-linger`, and `no-polkit` to have enabling it refused.
"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME = Path(os.environ["HOME"])
STATE = HOME / "manager"


def pid_of(name):
    try:
        pid = (STATE / f"{name}.pid").read_text()
    except FileNotFoundError:
        return 0
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return int(pid) if state.strip()[:1] not in ("", "Z") else 0


def start(name, argv, environment):
    if not pid_of(name):
        with open(STATE / f"{name}.out", "ab") as output:
            env = {"HOME": str(HOME), "PATH": "/usr/bin:/bin"} | environment
            pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(argv, env=env, cwd=HOME, start_new_session=True, **pipes)
        (STATE / f"{name}.pid").write_text(str(process.pid))


def stop(name):
    if pid := pid_of(name):
        os.kill(pid, signal.SIGTERM)
    while pid_of(name):
        time.sleep(0.05)
    (STATE / f"{name}.pid").unlink(missing_ok=True)


def systemctl(user, verb, name="", *options):
    assert user == "--user"
    if verb == "daemon-reload":
        return
    lines = (HOME / ".config/systemd/user" / name).read_text().replace("%%", "%").splitlines()
    settings = [line.split("=", 1) for line in lines if "=" in line]
    assert verb in ("enable", "disable", "start", "stop", "restart", "show")
    if verb in ("stop", "restart"):
        stop(name)
    if verb in ("start", "restart"):
        argv = shlex.split(dict(settings)["ExecStart"].replace("$$", "$"))
        pairs = [shlex.split(v)[0].split("=", 1) for k, v in settings if k == "Environment"]
        start(name, argv, dict(pairs))
    if verb == "show":
        pid = pid_of(name)
        has_failed = not pid and (STATE / f"{name}.pid").exists()
        state = "running" if pid else "auto-restart" if has_failed else "dead"
        print(f"MainPID={pid}", "NRestarts=0", f"SubState={state}", sep="\n")


def journalctl(*arguments):
    print((STATE / f"{arguments[-1].partition('=')[2]}.out").read_text())


def loginctl(verb, *arguments):
    if verb == "show-user":
        print("Linger=no" if (STATE / "no-linger").exists() else "Linger=yes")
    elif (STATE / "no-polkit").exists():
        sys.exit("Could not enable linger: Access denied")
    else:
        (STATE / "no-linger").unlink()


def launchctl(verb, target, path=""):
    assert target.startswith(f"gui/{os.getuid()}")
    name = target.rpartition("/")[2]
    if verb == "bootstrap":
        agent = plistlib.loads(Path(path).read_bytes())
        assert not pid_of(agent["Label"]), "Bootstrap failed: 5: Input/output error"
        start(agent["Label"], agent["ProgramArguments"], agent["EnvironmentVariables"])
    elif verb != "enable":
        if not pid_of(name):
            sys.exit("Could not find service")
        {"bootout": stop, "print": lambda name: print(f"\tpid = {pid_of(name)}")}[verb](name)


if __name__ == "__main__":
    STATE.mkdir(exist_ok=True)
    with open(STATE / "calls", "a") as calls:
        print(*sys.argv[1:], file=calls)
    commands = (systemctl, launchctl, loginctl, journalctl)
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
