"""A bridge under measurement: an instant provider behind it, a loopback Bot API in front."""

import itertools
import json
import queue
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.harness import Enso
from tests.support.loopback import Loopback

TOKEN = "1234567:" + "t" * 35
CHATS = range(1, 101)
PROVIDER = """
while [ $# -gt 0 ]; do case $1 in --session-id|--resume) id=$2;; esac; shift; done
read -r prompt
printf '{"type":"result","result":"ok","session_id":"%s"}\\n' "$id"
while read -r more; do :; done
"""


class Api(Loopback):
    """Unlike the tests' strict server this has no limits, so that it costs both bridges little."""

    text = "How is my day?"

    def __init__(self):
        self.polled = threading.Event()
        self.replied = queue.SimpleQueue()
        self._pending, self._changed = [], threading.Condition()
        self._ids = itertools.count(int(time.time() * 1000))

    def say(self, *chats):
        with self._changed:
            for chat in chats:
                id = next(self._ids)
                message = {"message_id": id, "date": int(time.time()), "text": self.text}
                message |= {"from": {"id": chat}, "chat": {"id": chat, "type": "private"}}
                self._pending.append({"update_id": id, "message": message})
            self._changed.notify_all()

    def handle(self, request, body):
        method, asked = request.path.rpartition("/")[2], json.loads(body or "{}")
        result = {"id": 1234567, "username": "bench_bot", "message_id": 1}
        if method == "getUpdates":
            self.polled.set()
            with self._changed:
                offset = asked.get("offset") or 0
                self._pending = [each for each in self._pending if each["update_id"] >= offset]
                self._changed.wait_for(lambda: self._pending, asked.get("timeout", 0))
                result = self._pending[:100]
        elif method == "sendMessage" and asked["text"] == "ok":
            self.replied.put(time.perf_counter())
        request.reply(200, {"ok": True, "result": result})


class Bridge:
    def __init__(self, api, argv, environ):
        self.api = api
        began = time.perf_counter()
        self.child = subprocess.Popen(argv, env=environ)
        assert api.polled.wait(30)
        self.start_seconds = time.perf_counter() - began
        self.process = psutil.Process(self.child.pid)

    def cpu(self):
        """Seconds used by the bridge itself, without its providers."""
        return sum(self.process.cpu_times()[:2])

    def megabytes(self):
        return self.process.memory_info().rss / 2**20

    def exchange(self, *chats):
        """Seconds from the messages' arrival at the API to the last reply's."""
        began = time.perf_counter()
        self.api.say(*chats)
        return max(self.api.replied.get(timeout=60) for _ in chats) - began


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        enso = Enso(Path(folder))
        enso.prepare()
        enso.script("claude", PROVIDER)
        enso.configure(agent={"live_seconds": 0, "sandbox": False})  # As for the floor.
        yield enso


@contextmanager
def bridge(enso, *, floor=False):
    with Api() as api:
        if floor:
            script, provider = Path(__file__).with_name("_floor.py"), enso.user_home / "bin/claude"
            argv = [sys.executable, "-I", script, f"{api.url}/bot{TOKEN}", provider]
        else:
            telegram = {"bot_token": TOKEN, "api_url": api.url, "allowed_users": list(CHATS)}
            bindings = {f"telegram:{chat}": "default" for chat in CHATS}
            enso.configure(transports={"telegram": telegram}, bindings=bindings)
            argv = [*enso.command, "serve"]
        running = Bridge(api, argv, enso.environ)
        try:
            yield running
        finally:
            running.child.terminate()
            running.child.wait()
