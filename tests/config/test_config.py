import json
import os
import random
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.config.agents import Agent
from enso.core.errors import EnsoError, Invalid
from enso.home.secrets import export_secrets, read_secrets
from enso.providers.catalog import effective
from enso.settings.format import FORMAT, config_source
from tests.support.bot_api import TOKEN

AGENT = {"provider": "claude", "model": "opus", "effort": "high"}
MINIMAL = {"version": 1, "defaults": AGENT, "providers": {"claude": {}}}


def problems(**changes):
    with pytest.raises(Invalid) as caught:
        FORMAT.validate(MINIMAL | changes)
    return caught.value.problems


def test_every_problem_of_shape_is_named_at_once_by_path():
    assert sorted(
        problems(
            defaults={"provider": "claude", "model": "opus"},
            agent={"timout": 5},
            memory={"enabled": "false"},
            providers={"claude": {"args": "--flag"}},
        )
    ) == [
        'agent.timout: unknown key; did you mean "timeout"?',
        "defaults.effort: is required",
        'memory.enabled: expected true or false, got "false"',
        'providers.claude.args: expected a list, got "--flag"',
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"version": 2}, "version: expected one of 1"),
        ({"timezone": "europe/berln"}, "write it like Europe/Berlin"),
        ({"bindings": {"slack": "default"}}, "bindings.slack: write"),
        ({"bindings": {"slack:C1": "../up"}}, "is not a workspace name"),
        ({"providers": {}}, "provider claude is not set up"),
        ({"providers": {"claude": {"models": ["sonnet"]}}}, "model 'opus' is not in"),
        ({"defaults": AGENT | {"effort": "lots"}}, "effort 'lots' is not one of"),
        ({"defaults": {"provider": "offline", "model": "none", "effort": "none"}}, "not one of"),
        ({"agent": {"max_parallel": 0}}, "agent.max_parallel: must be at least 1"),
    ],
)
def test_a_broken_rule_is_named(changes, expected):
    assert expected in problems(**changes)[0]


def test_values_are_read_as_people_type_them():
    typed = {"provider": " Claude ", "model": "opus ", "effort": "high"}
    budget = {"daily_budget_usd": "2.5", "timeout": "60"}
    config = FORMAT.validate(MINIMAL | {"version": 1.0, "defaults": typed, "agent": budget})
    assert config.defaults == Agent(**AGENT)
    assert (config.agent.daily_budget_usd, config.agent.timeout) == (2.5, 60)


def test_ids_may_be_numbers():
    telegram = {"bot_token": TOKEN, "allowed_users": [123], "notify": 123}
    config = FORMAT.validate(MINIMAL | {"transports": {"telegram": telegram}})
    assert config.transports.telegram.allowed_users == ["123"]
    assert str(config.notify) == "telegram:123"


async def test_a_platform_with_a_blank_token_is_off_and_status_says_so(enso, bot):
    enso.configure(transports={"slack": {"bot_token": "xoxb-1", "app_token": "", "notify": "C01"}})
    enso.configure(transports={"telegram": {"notify": 42}})
    async with enso.running():
        (remark,) = (await enso.call("settings.check"))["findings"]
        assert (await enso.call("outbox.send", text="x"))["to"] == "telegram:42"
        status = await enso.call("service.status")
    assert remark["message"] == "transports.slack.app_token is empty, so Slack is off"
    assert list(status["transports"]) == ["terminal", "telegram"]
    states = {node["name"]: node["state"] for node in status["tree"]["children"]}
    assert states["slack"] == "not configured"


def test_a_provider_may_be_set_up_in_a_workspace_alone():
    codex = {"provider": "codex", "model": "m", "effort": "high"}
    meteor = {"agent": codex, "providers": {"codex": {"args": []}}}
    config = FORMAT.validate(MINIMAL | {"workspaces": {"meteor": meteor}})
    assert config.provider_names == ["claude", "codex"]


KEYS = st.sampled_from(["agent", "providers", "claude", "projects", "stages", "timezone", "x"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES))
def test_any_json_is_either_a_config_or_a_list_of_problems(changes):
    with suppress(Invalid):
        assert FORMAT.validate(MINIMAL | changes).version == 1


def test_a_file_saved_on_windows_reads_the_same(enso):
    clean = config_source(enso.home).current()
    text = json.dumps(json.loads(enso.home.config.read_text()), indent=2)
    enso.home.config.write_bytes(("\n" + text).replace("\n", "\r\n").encode("utf-8-sig"))
    assert config_source(enso.home).current() == clean


async def test_a_stray_comma_is_never_overwritten_and_a_cold_start_names_its_line(enso):
    enso.home.config.write_text(broken := '{\n"version": 1,\n}')
    async with enso.offline():
        with pytest.raises(EnsoError, match="line 2, column 13: remove this comma"):
            await enso.call("settings.set", path="timezone", value="UTC")
    assert enso.home.config.read_text() == broken
    assert "line 2" in enso.cli("serve", code=1).stderr


async def test_show_hides_tokens_and_what_it_shows_can_be_applied_once(enso):
    async with enso.offline():
        await enso.call("settings.set", path="transports.telegram.bot_token", value=TOKEN)
        await enso.call("settings.set", path="defaults.model", value="5.10")
        shown = await enso.call("settings.show")
        assert TOKEN not in json.dumps(shown)
        again = {"text": json.dumps(shown["config"] | {"timezone": "Asia/Tokyo"})}
        await enso.call("settings.apply", **again, expected_hash=shown["hash"])
        with pytest.raises(EnsoError, match="has changed"):
            await enso.call("settings.apply", **again, expected_hash=shown["hash"])
        with pytest.raises(EnsoError, match=r"defaults\.model: is required"):
            await enso.call("settings.unset", path="defaults.model")
        config = enso.env.config
    assert (config.transports.telegram.bot_token, config.defaults.model) == (TOKEN, "5.10")
    assert enso.home.config.stat().st_mode & 0o777 == 0o600


def test_an_env_file_reads_as_a_shell_would_and_a_set_variable_wins(enso, monkeypatch):
    text = 'export A=1\r\n\r\nB=two  # note\r\nC="x y"\r\nD=pa$word${A}\r\nnot a pair\r\n'
    (enso.home.secrets / "keys.env").write_bytes(text.encode("utf-8-sig"))
    values, unread = read_secrets(enso.home)
    assert values == {"A": "1", "B": "two", "C": "x y", "D": "pa$word${A}"}
    assert "keys.env, line 6" in unread[0]
    monkeypatch.setattr(os, "environ", {"A": "mine"})
    export_secrets(enso.home)
    assert (os.environ["A"], os.environ["B"]) == ("mine", "two")


def test_quotes_and_backslashes_give_what_a_real_shell_gives(enso):
    words = [r'"C:\new\table"', r"'pa\\ss'", r"'it'\''s'", r"'ends\'", "a#b", "#b", "", '""']
    quoted = ["a", "n", " ", "#", "=", "é", "\n", "\\\n", r"\n", r"\\", r"\$", r"\`"]
    chance = random.Random(1)

    def piece():
        inside = "".join(chance.choices(quoted, k=chance.randrange(4)))
        bare = chance.choice(["a", "#", "=", r"\ ", r"\n", r"\\", r"\'", r"\"", "\\\n"])
        return chance.choice([bare, f"'{inside}\"'", f'"{inside}\'\\""'])

    words += ["".join(piece() for _ in range(chance.randrange(1, 4))) for _ in range(300)]
    ends = ["\n", " \t\n", " # it's a note\n", "\n# X='\n", " "]
    names = [f"V{number}" for number in range(len(words))]
    lines = [f"{name}={word}{chance.choice(ends)}" for name, word in zip(names, words, strict=True)]
    file = enso.home.secrets / "keys.env"
    file.write_text("".join(lines))
    show = ". \"$0\"; printf '%s\\0' " + " ".join(f'"${name}"' for name in names)
    shown = subprocess.check_output(["sh", "-c", show, file], text=True).split("\0")[:-1]
    assert shown[:2] == [r"C:\new\table", r"pa\\ss"]
    assert read_secrets(enso.home) == (dict(zip(names, shown, strict=True)), [])


def test_a_value_that_a_shell_would_refuse_is_taken_as_written_unless_it_opens_a_quote(enso):
    lines = ["A=abcd efgh  # note", "B = 2", r"C=it's\n", 'D="open', "", "E=\0", "F=a&b;c", "G"]
    (enso.home.secrets / "keys.env").write_text("\n".join(lines))
    values, unread = read_secrets(enso.home)
    assert values == {"A": "abcd efgh", "B": "2", "C": r"it's\n", "F": "a&b;c"}
    assert [problem.partition(", ")[2] for problem in unread] == [
        f"line {number}: expected KEY=value." for number in (4, 6, 8)
    ]


async def test_a_key_that_changes_billing_is_named_and_can_be_withheld(enso, monkeypatch):
    (enso.home.secrets / "keys.env").write_text("ANTHROPIC_API_KEY=sk-metered-key\n")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-metered-key")
    async with enso.running():
        (warning,) = (await enso.call("settings.check"))["findings"]
        assert "ANTHROPIC_API_KEY" in warning["message"]
        enso.configure(providers={"claude": {"withhold": ["ANTHROPIC_API_KEY"]}})
        assert await enso.ask("RUN: echo [$ANTHROPIC_API_KEY]") == "[]"


@pytest.mark.parametrize(
    ("triple", "effort"),
    [
        ("claude opus ultra", "max"),
        ("claude opus LOW", "low"),
        ("grok grok-4.6 max", "xhigh"),
        ("codex gpt-6.2-sol ultra", "ultra"),
        ("codex gpt-6-luna ultra", "max"),
        ("codex gpt-5.5 max", "xhigh"),
        ("agy gemini-pro-high low", "high"),
        ("opencode a/b Thinking", "Thinking"),
    ],
)
def test_effort_is_what_the_provider_will_use(triple, effort):
    assert effective(FORMAT.validate(MINIMAL), Agent(*triple.split())).effort == effort


@pytest.mark.parametrize(
    ("model", "shown"),
    [("a/b/" + "m" * 24, "m" * 24), ("x/abcdefghijklmnopqrstuvwxy", "abcdefghijklmno…rstuvwxy")],
)
def test_the_chat_label_shortens_only_long_model_ids(model, shown):
    assert Agent("opencode", model, "high").label == f"opencode · {shown} · high"
