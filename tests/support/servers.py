"""Starting the MCP servers that tests add."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx

from tests.support.harness import ROOT, until
from tests.support.webhooks import free_port

POST_OFFICE = [sys.executable, "-IS", str(ROOT / "tests/support/post_office.py")]


@contextmanager
def listening(argv, port, env):
    """Run an HTTP server during the block, and yield its address."""

    def is_up():
        assert process.poll() is None, "the server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            until(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def behind_oauth():
    port = free_port()
    return listening([sys.executable, ROOT / "tests/support/oauth_server.py", str(port)], port, {})


def open_on_the_phone(link):
    """Return the address at which the browser ends."""
    return httpx.get(link, trust_env=False).headers["location"]
