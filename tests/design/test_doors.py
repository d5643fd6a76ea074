"""The CLI names operations and fields by string. This holds each against the request class."""

import json
import socketserver
import threading

import attrs
import click
import pytest
from click.testing import CliRunner

from enso.cli.kit import PathType
from enso.cli.main import enso as root
from enso.core import client
from enso.operations import ROUTINE, find
from tests.manual.test_references import commands
from tests.support.harness import operation_names

# These do their work in their own process, or hold a dialogue first.
WITHOUT_AN_OPERATION = {"chat", "completion", "logs", "mcp", "serve", "setup"}
WITHOUT_AN_OPERATION |= {"web serve", "web status"}
BEAT = {"title": "t", "instructions": "i", "completion": "c", "allowed_actions": "a"}
STOP = "Heard."


class Recorder(socketserver.StreamRequestHandler):
    """A control socket that notes a command's request and ends the command there."""

    def handle(self):
        request = json.loads(self.rfile.readline())
        answer = {"result": None}
        if request["operation"] != "authority.use_path":
            self.server.requests.append(request)
            answer = {"error": STOP, "hint": ""}
        self.wfile.write(json.dumps(answer).encode() + b"\n")


@pytest.fixture
def requests(enso):
    with client.address(enso.home.socket) as name:
        server = socketserver.UnixStreamServer(name, Recorder)
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.requests
    server.shutdown()
    server.server_close()


def leaves():
    for path, command in commands():
        name = path.removeprefix("enso ")
        if not isinstance(command, click.Group) and name not in WITHOUT_AN_OPERATION:
            yield name, command


def words_for(param, file):
    if isinstance(param, click.Option) and param.is_flag:
        return param.opts[:1]
    value = '{"through": 1, "episodes": []}' if param.name == "document" else "1"
    if isinstance(param.type, PathType):
        value = str(file)
    elif isinstance(param.type, click.Choice):
        value = str(param.type.choices[0])
    if isinstance(param, click.Option):
        return [param.opts[0], value]
    return [value]


def command_lines(command, file):
    """With its arguments alone, and then with each option in turn."""
    needed = [p for p in command.params if p.required or isinstance(p, click.Argument)]
    least = [word for param in needed for word in words_for(param, file)]
    yield least
    for param in command.params:
        if param not in needed:
            yield least + words_for(param, file)


def test_every_command_sends_what_its_operation_takes(enso, requests):
    file = enso.user_home / "input.json"
    file.write_text(json.dumps(BEAT))
    environ = enso.environ | {"ENSO_LINEAGE": "x"}  # With this, every command uses the socket.
    silent, drifted = [], []
    for name, command in leaves():
        requests.clear()
        for words in command_lines(command, file):
            CliRunner().invoke(root, [*name.split(), *words], env=environ)
        if not requests:
            silent.append(name)
        for request in requests:
            fields = attrs.fields(find(request["operation"]).request)
            unknown = set(request["args"]) - {field.name for field in fields}
            lacking = {f.name for f in fields if f.default is attrs.NOTHING} - set(request["args"])
            if unknown or lacking:
                drifted.append((name, unknown, lacking))
    assert (silent, drifted) == ([], [])


def test_every_path_argument_has_the_type_that_the_guard_checks():
    for path, command in commands():
        for param in command.params:
            assert not isinstance(param.type, click.Path | click.File), f"{path} {param.name}"


def test_a_path_that_is_left_to_the_service_goes_to_an_operation_with_an_effect(enso, requests):
    file = enso.user_home / "input.json"
    environ = enso.environ | {"ENSO_LINEAGE": "x"}
    for name, command in leaves():
        if any(isinstance(p.type, PathType) and not p.type.access for p in command.params):
            for words in command_lines(command, file):
                CliRunner().invoke(root, [*name.split(), *words], env=environ)
    given_a_path = {each["operation"] for each in requests if str(file) in str(each["args"])}
    assert "outbox.attach" in given_a_path
    assert [name for name in given_a_path if find(name).effect is ROUTINE] == []


def test_every_operation_declares_its_effect():
    assert all(callable(find(name).effect) for name in operation_names())
