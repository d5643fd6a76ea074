"""Which account of this machine is at the other end of a loopback connection."""

import ipaddress
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

End = tuple[str, int]  # An address and a port.


def in_kernel_table(client: End, server: End) -> int | None:
    """Return the user id of the client's socket, which Linux lists and psutil leaves out."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            ends = [_as_listed(end, is_ipv6=table == "tcp6") for end in (client, server)]
            for fields in map(str.split, lines):
                if fields[1:3] == ends:
                    return int(fields[7])
    return None


def _as_listed(end: End, *, is_ipv6: bool) -> str:
    host, port = end
    packed = ipaddress.ip_address(f"::ffff:{host}" if is_ipv6 and ":" not in host else host).packed
    words = (packed[start : start + 4] for start in range(0, len(packed), 4))
    address = "".join(f"{int.from_bytes(word, sys.byteorder):08X}" for word in words)
    return f"{address}:{port:04X}"


def among_own_processes(client: End, server: End) -> int | None:
    """Return our own user id if a process of ours has the client's socket. macOS tells no more."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real != os.getuid():
                continue
            if any((x.laddr, x.raddr) == (client, server) for x in process.net_connections("tcp")):
                return os.getuid()
    return None


account_of = in_kernel_table if sys.platform == "linux" else among_own_processes
