"""Beats that watch a command's output."""

import pytest
from attrs import evolve

from enso.core.errors import EnsoError
from enso.engine.callers import CallingAgent
from enso.operations import Caller
from enso.operations.registry import perform
from enso.sandbox import exposure


def page(status):
    rows = "".join(f"<li>Item {number}</li>" for number in range(70_000))
    return f"<ul>{rows}<b>{status}</b>{rows}</ul>"


@pytest.mark.slow
async def test_only_a_change_in_a_large_page_wakes_the_agent(enso, beats, tmp_path):
    shop = tmp_path / "shop.html"
    shop.write_text(page("Sold out"))
    async with enso.running():
        made = await beats.create(beats.command("wait", message="Seen"), watch=f"cat {shop}")
        assert (made["state"], made["baseline"][:19]) == ("active", "<ul><li>Item 0</li>")
        assert (await beats.check())["last_check"] == "quiet"
        shop.write_text(page("In stock"))
        assert "+<b>In stock</b>" in (await beats.do("check"))["stdout"]
        assert (await beats.check())["last_check"] == "ready"
        assert (await beats.check())["last_check"] == "quiet"
    (call,) = enso.calls()
    assert "-<b>Sold out</b>" in call["prompt"] and "Item 500" not in call["prompt"]


@pytest.mark.parametrize(
    ("command", "baseline"),
    [
        ("echo sold out | grep 'in stock'", ""),
        ("yes | head -1 # the first", "y"),
        ("date +%Z", "JST"),
        ("cat missing | grep x", None),
        ("(exit 22) | grep x", None),
        ("exit 1", None),
        ("echo 'open", None),
    ],
)
async def test_a_command_that_could_not_look_makes_no_beat(enso, beats, command, baseline):
    enso.configure(timezone="Asia/Tokyo")
    async with enso.offline():
        if baseline is None:
            with pytest.raises(EnsoError, match="Nothing was saved"):
                await beats.create(watch=command)
            assert await enso.call("beats.list", all=True) == []
        else:
            assert (await beats.create(watch=command))["baseline"] == baseline


async def test_an_agent_s_command_does_not_run_without_consent(enso, beats, tmp_path):
    asked = []

    async def refuse(request):
        asked.append(request.changes[0].text)
        return "No."

    watch = f"touch {tmp_path}/ran"
    async with enso.offline() as env:
        as_agent = evolve(env, caller=Caller({}, CallingAgent({}, ask=refuse)))
        await beats.create("Look", watch="true")
        for name, args in (
            ("create", beats.definition(watch=watch)),
            ("update", {"ref": "HB-001", "changes": {"watch": watch}}),
        ):
            with pytest.raises(EnsoError, match="did not do that"):
                await perform(f"beats.{name}", args, as_agent)
        assert not (tmp_path / "ran").exists()
        assert (await beats.do("update", changes={"watch": "echo new"}))["baseline"] == "new"
    assert all(watch in text for text in asked)
    assert "Look" not in asked[1]


async def test_only_show_gives_what_a_beat_may_have_from_mail(enso, beats):
    async with enso.offline() as env:
        await beats.create()
        await env.db.write(exposure.mark, "beat:HB-001")
        waited = await beats.do("wait", message="x", checkpoint="From a mail")
        others = [waited, await beats.do("note", message="x"), *await enso.call("beats.list")]
        assert [each["checkpoint"] for each in others] == ["", "", ""]
        shown = await beats.do("show", {"ENSO_RUN_ID": "7"})
        assert shown["checkpoint"] == "From a mail"
        assert await env.db.read(exposure.has_any, ["run:7"])


async def test_forgetting_reaches_the_output_and_the_watch_goes_on(enso, beats, tmp_path):
    shop = tmp_path / "shop.txt"
    shop.write_text("Gift for Marguerite")
    async with enso.running():
        await beats.create(watch=f"cat {shop}")
        await enso.call("memory.forget_matching", words="Marguerite")
        assert (await beats.do("show"))["baseline"] is None
        shop.write_text("Nothing")
        assert (await beats.check())["baseline"] == "Nothing"
