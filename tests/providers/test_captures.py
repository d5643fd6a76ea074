"""Each provider against recordings of its real CLI, replayed through the whole turn runner."""

import json
import shlex
from pathlib import Path

import pytest
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from enso.config.agents import Agent
from enso.providers.base import Launch
from enso.providers.catalog import BUILT_IN
from enso.providers.model import Refused, Session, Turn, Usage
from enso.providers.protocols.one_shot import OneShot
from enso.providers.runner import run_turn
from tests.support.harness import FIXTURES


@pytest.fixture
def replay(enso):
    enso.configure(agent={"sandbox": False})  # The stand-in keeps no sessions to resume.

    async def run(provider, name, session=None, on_event=None):
        folder = FIXTURES / "captures" / provider
        case = json.loads((folder / "cases.json").read_text())["cases"][name]
        out = (
            (folder / case["stdout_file"]).read_text() if "stdout_file" in case else case["stdout"]
        )
        if BUILT_IN[provider].assigns_session and out.startswith("{") and session is None:
            session = Session(json.loads(out.splitlines()[0])["session_id"])
        body = f"printf %s {shlex.quote(out)}; printf %s {shlex.quote(case['stderr'])} >&2"
        script = enso.script(provider, f"{body}; exit {case['exit_code']}")
        enso.configure(providers={provider: {"path": str(script), "args": ["--not-for-live"]}})
        agent = Agent(provider, "scripted", "high")
        turn = Turn(agent, "default", "hi", 60, session=session)
        async with enso.offline(inline=True) as env:
            return await run_turn(env, turn, on_event)

    return run


@pytest.mark.parametrize("provider", ["claude", "codex", "grok", "opencode"])
async def test_a_tool_turn_gives_the_last_text_a_session_and_usage(replay, provider):
    outcome = await replay(provider, "tool")
    assert (outcome.status, outcome.tool_ran) == ("ok", True)
    assert outcome.text.startswith("RESULT: ") and outcome.text.endswith("oops")
    assert BUILT_IN[provider].session_id.fullmatch(outcome.session.id)
    usage = outcome.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (160, 40, 20)


@pytest.mark.parametrize("provider", ["claude", "codex", "grok", "opencode"])
async def test_running_totals_become_per_turn_figures(replay, provider):
    first = await replay(provider, "new")
    second = await replay(provider, "resume", first.session)
    assert (second.session.id, second.session_lost) == (first.session.id, None)
    assert second.usage.input_tokens == 80
    assert second.usage.cost_usd == (
        None if provider == "codex" else pytest.approx(first.usage.cost_usd)
    )


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        *((f"{p} auth_failure", "signed_out") for p in ("claude", "codex", "grok", "opencode")),
        *((f"{p} rate_limit", "rate_limit") for p in ("claude", "codex", "grok", "opencode")),
        *((f"{p} resume_unknown", "unknown_session") for p in ("codex", "grok", "opencode")),
        ("claude resume_unknown", "unknown_session"),
        ("claude not_logged_in", "signed_out"),
        ("claude server_error", "outage"),
        ("claude root_refusal", "other"),
        ("codex server_error", "outage"),
        ("grok no_permission_flag", "denied"),
        ("grok bad_effort", "other"),
    ],
)
async def test_a_failure_is_recognised_and_said_in_one_line(replay, case, kind):
    outcome = await replay(*case.split())
    assert (outcome.status, outcome.failure) == ("error", kind)
    assert "\n" not in outcome.error and "\x1b" not in outcome.error


async def test_a_silent_refusal_is_noticed(replay):
    events = []
    outcome = await replay("opencode", "permission_rejected", on_event=events.append)
    assert (outcome.status, outcome.text) == ("ok", "")
    assert [event.call.tool for event in events if isinstance(event, Refused)] == ["bash"]


async def test_antigravity_starting_a_new_conversation_unasked_is_noticed(enso):
    old, new = (f"{digit * 8}-0000-0000-0000-000000000000" for digit in "12")
    usage = {"input_tokens": 7, "output_tokens": 3}
    lines = [
        {"event": "init", "conversation_id": new},
        {"event": "result", "result": {"status": "SUCCESS", "response": "hi", "usage": usage}},
    ]
    body = "".join(f"echo '{json.dumps(line)}'\n" for line in lines) + 'echo "$@" > argv'
    enso.configure(providers={"agy": {"path": str(enso.script("agy", body))}})
    agent, session = Agent("agy", "gemini-high", "low"), Session(old, Usage(5, None, 1))
    async with enso.offline(inline=True) as env:
        outcome = await run_turn(env, Turn(agent, "default", "hello", 60, session=session))
    assert (outcome.text, outcome.session.id, outcome.session_lost) == (
        "hi",
        new,
        "unknown_session",
    )
    assert (outcome.usage, outcome.agent.effort) == (Usage(7, None, 3), "high")
    argv = (enso.home.workspace("default") / "argv").read_text()
    assert f"--conversation {old} --prompt=hello" in argv and "--effort" not in argv


WORDS = st.sampled_from(["type", "result", "item", "part", "usage", "event", "error", "text"])
JSON = st.recursive(
    WORDS | st.none() | st.integers(), lambda inner: st.dictionaries(WORDS, inner) | st.lists(inner)
)


@given(st.sampled_from(sorted(BUILT_IN)), JSON.map(json.dumps).map(str.encode) | st.binary())
def test_no_line_makes_a_parser_raise(provider, line):
    env = {"ENSO_HOME": "/home", "ENSO_WORKSPACE": "default"}
    launch = Launch(Agent(provider, "m", "high"), provider, [], "", Path("/w"), env)
    protocol = OneShot(BUILT_IN[provider], launch)
    stdout = trio.testing.MemoryReceiveStream()
    stdout.put_data(line + b"\n")
    stdout.put_eof()
    trio.run(protocol.read, stdout)
    assert protocol.lines_heard == line.count(b"\n") + 1
