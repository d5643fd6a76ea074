"""The live protocols, against what the real CLIs were recorded saying."""

import json
from pathlib import Path

import pytest
import trio

from enso.config.agents import Agent
from enso.providers.base import Launch
from enso.providers.catalog import BUILT_IN
from enso.providers.model import Decision, ToolCall, Usage
from enso.providers.protocols.base import TurnListener, UnsupportedFlag
from enso.providers.transcript import Transcript
from tests.support.harness import FIXTURES

PYTHON = "python3 -c 'print(1)' > a.txt"


def protocol_for(name, *args):
    agent = Agent(name, "scripted", "high")
    env = {"ENSO_HOME": "/home", "ENSO_WORKSPACE": "default"}
    return BUILT_IN[name].live(Launch(agent, name, [*args], "", Path("/w"), env))


async def replay(protocol, path):
    """Play the CLI's part. Our answer to each question must be the one recorded."""
    ids = {}
    for line in map(json.loads, path.read_text().splitlines()):
        recorded = line["msg"]
        if line["dir"] == "out":
            is_response = "result" in recorded and "id" in recorded
            protocol.hear(recorded | {"id": ids[recorded["id"]]} if is_response else recorded)
            continue
        ours = json.loads(await protocol.outgoing.receive())
        while ours.get("method") == "session/set_config_option":  # Not in the recording.
            protocol.hear({"id": ours["id"], "result": {}})
            ours = json.loads(await protocol.outgoing.receive())
        if "method" in recorded:
            assert ours["method"] == recorded["method"]
            ids[recorded.get("id")] = ours.get("id")
        elif recorded.get("type") != "user":
            assert ours == recorded


@pytest.mark.parametrize(
    ("name", "case", "turns", "call", "reply", "usage"),
    [
        ("claude", "permission", 2, "touch a.txt", "(Bash completed", Usage(160, 40, 20, 0.001572)),
        ("codex", "app_server", 1, "touch a.txt", "Chunk ID", Usage(160, 40, 20)),
        ("grok", "acp", 1, PYTHON, "exit: 0", Usage(160, 40, 20)),
        ("opencode", "acp", 1, PYTHON, "(no output)", Usage(80, 20, 10)),
    ],
)
async def test_a_recorded_approval_is_understood(
    autojump_clock, name, case, turns, call, reply, usage
):
    protocol, questions = protocol_for(name), []

    def allow(question, answer, id):
        questions.append(question)
        answer(Decision(True))

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(replay, protocol, FIXTURES / f"captures/{name}/duplex_{case}.jsonl")
            for _ in range(turns):
                transcript = Transcript(protocol.provider, protocol.launch, Usage())
                protocol.listener = TurnListener(transcript.add, allow)
                await protocol.take_turn("hello")
            nursery.cancel_scope.cancel()
    outcome = transcript.outcome(0, "")
    assert [question.command for question in questions] == [call]
    assert outcome.text.startswith(f"RESULT: {reply}")
    assert (outcome.status, outcome.tool_ran, outcome.usage) == ("ok", True, usage)
    assert outcome.session


@pytest.mark.parametrize("name", ["claude", "codex", "grok", "opencode"])
def test_each_safe_mode_can_run_live(name):
    assert protocol_for(name, *BUILT_IN[name].flags([])).command.argv[0] == name


@pytest.mark.parametrize(
    "words", ["grok --deny Bash", "grok --permission-mode=plan", "codex -p mine", "opencode --fork"]
)
def test_a_flag_that_would_be_lost_rules_out_a_live_process(words):
    with pytest.raises(UnsupportedFlag):
        protocol_for(*words.split())


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("enso status", True),
        ("""enso message send 'a; $(b)' "c & d" """, True),
        ("rm x", False),
        ("enso status; rm x", False),
        ("enso status && rm x", False),
        ("enso status\nrm x", False),
        ("enso status > x", False),
        ('enso message send "$(rm x)"', False),
        ("enso `rm x`", False),
        ("enso \\' ; rm x ; \\'", False),
    ],
)
def test_a_grok_rule_covers_one_simple_command_and_no_more(command, allowed):
    assert (
        protocol_for("grok", "--allow", "Bash(enso*)").permits(
            ToolCall("shell", "", "shell", command)
        )
        == allowed
    )
