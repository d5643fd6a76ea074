"""The live dialects, against what the real CLIs were recorded saying."""

import json
from pathlib import Path

import pytest
import trio

from enso.config.agents import Agent
from enso.providers.base import Launch
from enso.providers.catalog import CATALOG
from enso.providers.live.dialect import Audience, Unsupported
from enso.providers.live.line import DIALECTS
from enso.providers.model import Usage
from enso.providers.transcript import Transcript
from tests.support.harness import FIXTURES

PYTHON = "python3 -c 'print(1)' > a.txt"


def dialect_for(name, *args):
    agent = Agent(name, "scripted", "high")
    return DIALECTS[name](CATALOG[name], Launch(agent, name, [*args], "", Path("/w"), {}, True))


async def replay(dialect, path):
    """Play the CLI's part. Our answer to each question must be the one recorded."""
    ids = {}
    for line in map(json.loads, path.read_text().splitlines()):
        recorded = line["msg"]
        if line["dir"] == "out":
            is_response = "result" in recorded and "id" in recorded
            dialect.hear(recorded | {"id": ids[recorded["id"]]} if is_response else recorded)
            continue
        ours = await dialect.outgoing.receive()
        while ours.get("method") == "session/set_config_option":  # Not in the recording.
            dialect.hear({"id": ours["id"], "result": {}})
            ours = await dialect.outgoing.receive()
        if "method" in recorded:
            assert ours["method"] == recorded["method"]
            ids[recorded.get("id")] = ours.get("id")
        elif recorded.get("type") != "user":
            assert ours == recorded


@pytest.mark.parametrize(
    ("name", "case", "turns", "call", "reply", "usage"),
    [
        ("claude", "permission", 2, "touch a.txt", "(Bash completed", Usage(160, 40, 20, 0.001572)),
        ("codex", "app_server", 1, "/bin/bash -lc 'touch a.txt'", "Chunk ID", Usage(160, 40, 20)),
        ("grok", "acp", 1, PYTHON, "exit: 0", Usage(160, 40, 20)),
        ("opencode", "acp", 1, PYTHON, "(no output)", Usage(80, 20, 10)),
    ],
)
async def test_a_recorded_approval_is_understood(
    autojump_clock, name, case, turns, call, reply, usage
):
    dialect, questions = dialect_for(name), []

    def allow(question, answer):
        questions.append(question)
        answer(True)

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(replay, dialect, FIXTURES / f"captures/{name}/duplex_{case}.jsonl")
            for _ in range(turns):
                transcript = Transcript(dialect.provider, dialect.launch, Usage())
                dialect.audience = Audience(transcript.add, allow)
                await dialect.take("hello")
            nursery.cancel_scope.cancel()
    outcome = transcript.outcome(0, "")
    assert [question.call.splitlines()[0] for question in questions] == [call]
    assert outcome.text.startswith(f"RESULT: {reply}")
    assert (outcome.status, outcome.tool_ran, outcome.usage) == ("ok", True, usage)
    assert outcome.session


@pytest.mark.parametrize("name", DIALECTS)
def test_each_safe_mode_can_run_live(name):
    assert dialect_for(name, *CATALOG[name].safe_args).command.argv[0] == name


@pytest.mark.parametrize(
    "words", ["grok --deny Bash", "grok --permission-mode=plan", "codex -p mine", "opencode --fork"]
)
def test_a_flag_that_would_be_lost_rules_out_a_live_process(words):
    with pytest.raises(Unsupported):
        dialect_for(*words.split())
