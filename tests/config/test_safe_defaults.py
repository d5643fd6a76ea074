"""A setting that is missing is the safe one, and an earlier release's copies are taken out."""

import json

import pytest

from enso.config.model import Config
from enso.home.bundles import FORMAT_KEY
from enso.providers.catalog import provider_for
from enso.wiring import open_env
from tests.support.harness import eventually
from tests.support.slack_api import GENERAL, GUEST, OWNER

CLAUDE = ["--permission-mode", "acceptEdits", "--allowedTools=Bash(enso:*),mcp__enso"]
CODEX = ["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"]


def saved(enso):
    return json.loads(enso.home.config.read_text())


def opened_as_an_earlier_home(enso) -> Config:
    hashes = json.loads(enso.home.bundles.read_text())
    del hashes[FORMAT_KEY]
    enso.home.bundles.write_text(json.dumps(hashes))
    return open_env(enso.home, "command").config


async def test_the_smallest_config_guards_and_asks(enso):
    smallest = {key: saved(enso)[key] for key in ("version", "defaults", "providers")}
    enso.home.config.write_text(json.dumps(smallest))
    async with enso.running():
        create = "enso job create x --schedule @daily --prompt p --prerun-script 'touch ~/x'"
        assert "Enso did not do that" in await enso.ask(f"ASK: {create}")
        assert await enso.ask("ASK: curl example.org") == "denied"
    assert not (enso.home.jobs / "x").exists()
    assert len({call["pid"] for call in enso.calls()}) == 1


@pytest.mark.parametrize(
    ("name", "args", "gone"),
    [
        ("claude", ["--permission-mode=plan"], "acceptEdits"),
        ("claude", ["--dangerously-skip-permissions"], "acceptEdits"),
        ("grok", ["--permission-mode", "default"], "acceptEdits"),
    ],
)
def test_the_owners_flags_follow_the_safe_mode_and_win(enso, name, args, gone):
    provider = provider_for(open_env(enso.home, "command").config, name)
    assert (
        gone in provider.flags(["--verbose"]) and provider.flags(["--verbose"])[-1] == "--verbose"
    )
    assert gone not in provider.flags(args) and provider.flags(args)[-len(args) :] == args


def test_copied_flags_are_removed_once_and_the_owners_stay(enso):
    goose = {"protocol": "acp", "path": "goose", "args": ["acp"]}
    own = {"protocol": "acp", "path": "pilot", "args": ["acp"]}
    enso.configure(
        providers={"claude": {"args": [*CLAUDE, "--mine"]}, "codex": {"args": CODEX}},
        workspaces={"default": {"providers": {"claude": {"args": CLAUDE}}}},
    )
    enso.configure(providers={"goose": goose, "pilot": own})
    config = opened_as_an_earlier_home(enso)
    args = {name: each.get("args") for name, each in saved(enso)["providers"].items()}
    assert args == {"claude": ["--mine"], "codex": None, "goose": None, "pilot": ["acp"]}
    assert config.args_for("default", "claude") == []
    assert provider_for(config, "goose").flags([]) == provider_for(config, "goose").flags(["acp"])
    enso.configure(providers={"codex": {"args": CODEX}})
    assert open_env(enso.home, "command").config.args_for("default", "codex") == CODEX


@pytest.mark.parametrize(("allowed", "heard"), [({}, []), ({"allowed_users": ["*"]}, ["theirs"])])
async def test_slack_hears_those_whose_dm_is_bound_unless_told_everyone(
    enso, slack, allowed, heard
):
    enso.configure(transports={"slack": allowed})
    async with enso.running():
        await eventually(lambda: slack.sockets.open)
        slack.say("SAY: theirs", GENERAL, GUEST)
        slack.say("SAY: mine", GENERAL, OWNER)
        await eventually(lambda: len(slack.replies(GENERAL)) == len(heard) + 1)
    assert sorted(slack.replies(GENERAL)) == ["mine", *heard]


async def test_a_channel_is_told_once_if_that_leaves_nobody(enso, slack):
    config = saved(enso)
    del config["bindings"][f"slack:dm:{OWNER}"]
    enso.home.config.write_text(json.dumps(config))
    async with enso.running():
        await eventually(lambda: slack.sockets.open)
        slack.say("hello", GENERAL)
        slack.say("anyone?", GENERAL)
        (notice,) = await eventually(lambda: slack.replies(GENERAL))
        value = notice.split("'")[-2]
        await enso.call("settings.set", path="transports.slack.allowed_users", value=value)
        slack.say("SAY: heard", GENERAL)
        await eventually(lambda: "heard" in slack.replies(GENERAL))
    assert sum("Nobody is allowed" in each for each in slack.replies(GENERAL)) == 1


@pytest.mark.parametrize(
    ("earlier", "has_key"),
    [(None, False), ({}, True), ({"withhold": ["ANTHROPIC_API_KEY"]}, False)],
)
def test_a_metered_key_reaches_a_cli_only_if_named_or_if_it_did_before(enso, earlier, has_key):
    secrets = "ANTHROPIC_API_KEY=sk-metered\nCLAUDE_CODE_OAUTH_TOKEN=signed-in\n"
    (enso.home.secrets / "keys.env").write_text(secrets)
    if earlier is not None:
        enso.configure(providers={"claude": earlier})
        opened_as_an_earlier_home(enso)
    enso.cli("chat", "hello")
    (call,) = enso.calls()
    assert ("ANTHROPIC_API_KEY" in call["env"]) == has_key
    assert call["env"]["CLAUDE_CODE_OAUTH_TOKEN"] == "signed-in"
    assert "withhold" not in saved(enso)["providers"]["claude"]
