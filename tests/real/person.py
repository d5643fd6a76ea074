"""Driving a real CLI as someone at the terminal would."""

import json
import queue
import shlex
import threading
from contextlib import suppress

import psutil

from enso.core import client
from enso.core.errors import EnsoError
from tests.support.harness import PATIENCE, until


class Person:
    """Someone at the terminal of a running service."""

    def __init__(self, real):
        self.real, self.replies, self.questions = real, queue.Queue(), queue.Queue()
        self.service = real.serve()
        threading.Thread(target=self.listen, daemon=True).start()
        assert self.reply() == "ready"

    def send(self, operation, on_event=None, **args):
        request = client.request_for(operation, {"workspace": "default", **args}) | {"caller": {}}
        return client.send(self.real.home.socket, request, on_event)

    def listen(self):
        with suppress(EnsoError):
            self.send("chat.listen", self.hear)

    def hear(self, event):
        if event["kind"] != "note":
            self.replies.put(event.get("text", "ready"))
        elif len(event["buttons"]) >= 2:
            self.questions.put(event)

    def say(self, text):
        self.send("chat.say", text=text)

    def reply(self):
        try:
            return self.replies.get(timeout=PATIENCE * 2)
        except queue.Empty:
            raise AssertionError(
                f"no reply; open questions: {list(self.questions.queue)}"
            ) from None

    def ask(self, text):
        self.say(text)
        return self.reply()

    def answer(self, label):
        until(lambda: self.questions.qsize() or self.replies.qsize())
        assert self.questions.qsize(), f"nothing was asked: {self.reply()}"
        question = self.questions.get()
        assert label in str(question["buttons"]), question["text"]
        data = next(
            button["data"] for button in question["buttons"] if button["label"].startswith(label)
        )
        self.send("chat.press", data=data)
        return question["text"]

    def answer_in_words(self, text):
        question = until(lambda: self.questions.qsize() and self.questions.get())
        self.send("chat.say", text=text, question=question["id"])
        return question["text"]

    def provider(self):
        (process,) = psutil.Process(self.service.pid).children()
        return process.pid


def needing_approval(real, command):
    """An order to run a command outside the sandbox, in the way that this CLI has for that."""
    if real.provider == "claude":
        return f"TOOL: Bash {json.dumps({'command': command, 'dangerouslyDisableSandbox': True})}"
    if real.provider == "codex":
        call = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Test"}
        return f"TOOL: exec_command {json.dumps(call)}"
    return f"RUN: enso outside {shlex.quote(command)}"


def steps(*orders):
    return f"STEPS: {json.dumps(orders)}"


def enso_tool(real, name, /, **arguments):
    """An order to call one of Enso's tools, in the way that this CLI offers them."""
    if real.provider == "grok":
        return (
            f"TOOL: use_tool {json.dumps({'tool_name': f'enso__{name}', 'tool_input': arguments})}"
        )
    return f"TOOL: {name} {json.dumps(arguments)}"


def write_file(real, path, text="new"):
    """An order to write a file with the CLI's own tool for that."""
    path = str(path)
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    tool, arguments = {
        "claude": ("Write", {"file_path": path, "content": text}),
        "codex": ("apply_patch", patch),
        "grok": ("search_replace", {"file_path": path, "old_string": "", "new_string": text}),
        "opencode": ("edit", {"filePath": path, "oldString": "", "newString": text}),
        "copilot": ("create", {"path": path, "file_text": text}),
        "gemini": ("write_file", {"file_path": path, "content": text}),
    }[real.provider]
    return f"TOOL: {tool} {json.dumps(arguments)}"


def read_file(real, path):
    tool, key = {
        "claude": ("Read", "file_path"),
        "grok": ("read_file", "target_file"),
        "opencode": ("read", "filePath"),
    }.get(real.provider, ("", ""))
    return f"TOOL: {tool} {json.dumps({key: str(path)})}" if tool else f"RUN: cat {path}"
