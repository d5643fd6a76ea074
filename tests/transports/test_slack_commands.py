"""`enso slack`."""

import json

import pytest
from click.testing import CliRunner

from enso.cli.commands.slack import slack as command
from enso.core.errors import EnsoError
from tests.support.slack_api import GENERAL


def run(*args):
    done = CliRunner().invoke(command, [*map(str, args), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def logging_left_alone(monkeypatch):
    monkeypatch.setattr("enso.service.local.start_logging", lambda *args, **kwargs: None)


def test_writing_and_reading_with_the_service_down(enso, slack, tmp_path):
    root = slack.say("Hi <@U02>", GENERAL)
    ts = run("send", "#general", "```python\n1\n```", "--thread", root)["ts"]
    run("edit", "general", ts, "**new** <!here>")
    for _ in range(2):
        run("react", GENERAL, ts, ":eyes:")
    (post,) = slack.posts(GENERAL, root)
    assert (post["text"], post["blocks"], post["reactions"]) == (
        "*new* &lt;!here&gt;",
        [],
        ["eyes"],
    )

    (file := tmp_path / "a.txt").write_text("data")
    run("upload", GENERAL, file, "Here", "-t", root)
    run("delete", GENERAL, ts)
    texts = [message["text"] for message in run("thread", GENERAL, root)["messages"]]
    assert texts == ["Hi @Guest (U02)", "Here\n(File: a.txt)"]
    (top,) = run("history", "#general", "--since", "1h")["messages"]
    assert (top["ts"], top["author"]) == (root, "Owner (U01)")
    with pytest.raises(EnsoError, match="cant_delete_message"):
        run("delete", GENERAL, root)


def test_names_come_from_the_cache_and_are_never_guessed(enso, slack):
    slack.users |= {f"U1{n:02}": f"Guest Number {n}" for n in range(20)}
    (enso.home.cache).mkdir(exist_ok=True)
    (enso.home.cache / "slack.json").write_text("[broken")
    assert run("refresh") == {"users": 23, "channels": 2}
    slack.calls.clear()
    assert [each["id"] for each in run("lookup-user", "@OWNER")["matches"]] == ["U01"]
    assert [each["id"] for each in run("lookup-channel", "#random")["matches"]] == ["C02"]
    assert slack.calls == []
    assert run("open-dm", "owner")["channel"] == "D01"
    for vague in ("@guest", "#gen"):
        with pytest.raises(EnsoError, match="These are near"):
            run("send", vague, "secret")
    assert slack.called("chat.postMessage") == []


def test_the_manifest_needs_no_configuration_and_is_the_one_in_the_home(enso):
    manifest = run("manifest")
    assert manifest == json.loads((enso.home.root / "slack/manifest.json").read_text())
    assert manifest["settings"]["socket_mode_enabled"]
