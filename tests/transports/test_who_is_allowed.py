"""`allowed_users` means the same to the transports, the doctor, pairing and the list of people."""

import json

import pytest

from enso.connect import store
from enso.connect.model import Pairing
from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.core.times import now
from enso.home.layout import ensure_workspace
from enso.settings.check import check_config
from enso.transports.remote import NOT_ALLOWED
from tests.support.harness import eventually
from tests.support.slack_api import GENERAL, GUEST, OWNER


def problems(enso):
    return [each.message for each in check_config(enso.home) if "allowed_users" in each.message]


async def people(enso):
    return {each["id"]: each["role"] for each in await enso.call("guests.list")}


def add_guest(enso, guests=(f"slack:{GUEST}",)):
    ensure_workspace(enso.home, "family")
    enso.configure(
        workspaces={"family": {"guests": list(guests)}}, bindings={f"slack:dm:{GUEST}": "family"}
    )


async def test_a_channel_is_told_when_only_a_guest_is_left_and_so_is_the_doctor(enso, slack):
    add_guest(enso)
    assert problems(enso) == []
    config = json.loads(enso.home.config.read_text())
    del config["bindings"][f"slack:dm:{OWNER}"]
    config["transports"]["slack"]["mention_required"] = True
    enso.home.config.write_text(json.dumps(config))
    assert "Slack answers no owner" in problems(enso)[0]
    async with enso.running():
        await eventually(lambda: slack.sockets.open)
        slack.say("only talk", GENERAL, user="U03")
        slack.say("<@U0BOT> hello", GENERAL)
        (notice,) = await eventually(lambda: slack.replies(GENERAL))
    assert "Nobody is allowed" in notice
    assert OWNER in notice


async def test_a_guest_who_is_taken_off_the_list_by_hand_does_not_become_an_owner(enso, slack):
    add_guest(enso, guests=())
    async with enso.running():
        await eventually(lambda: slack.sockets.open)
        assert await people(enso) == {f"slack:{OWNER}": "owner"}
        slack.say("ASK: touch made-1")
        await eventually(lambda: "Allow" in slack.buttons())
        slack.press("Allow", user=GUEST)
        assert (await eventually(lambda: slack.ephemeral))[0]["text"] == NOT_ALLOWED


async def test_pairing_another_account_keeps_those_whose_dm_is_bound(enso, slack):
    add_guest(enso)
    slack.users["U03"] = "Partner"
    keys = slack.config()["transports"]["slack"]
    partner = Origin("slack", "U03", "", "D03", "dm")
    store.save(enso.home, Pairing("slack", keys, "enso", "ABCD2345", now(), partner))
    async with enso.offline() as env:
        await enso.call("connect.finish")
        assert env.config.transports.slack.allowed_users == [OWNER, "U03"]


async def test_everyone_is_listed_and_must_be_revoked_before_any_one_person(enso, slack):
    add_guest(enso)
    enso.configure(transports={"slack": {"allowed_users": ["*", OWNER]}})
    async with enso.offline():
        listed = [each["id"] for each in await enso.call("guests.list")]
        assert listed == ["slack:*", f"slack:{OWNER}", f"slack:{GUEST}"]
        with pytest.raises(EnsoError, match="anyone in a bound"):
            await enso.call("guests.revoke", id=f"slack:{GUEST}")
        enso.configure(transports={"slack": {"allowed_users": ["*"]}})
        await enso.call("guests.revoke", id="slack:*")
        await enso.call("guests.revoke", id=f"slack:{GUEST}")
        assert await people(enso) == {f"slack:{OWNER}": "owner"}


async def test_a_star_lets_nobody_in_on_telegram_and_shuts_no_guest_out(enso, bot):
    ensure_workspace(enso.home, "family")
    enso.configure(
        transports={"telegram": {"allowed_users": ["*", 42]}},
        workspaces={"family": {"guests": ["telegram:7"]}},
        bindings={"telegram:7": "family", "telegram:8": "default"},
    )
    assert "'*', which is not a user id" in problems(enso)[0]
    async with enso.running() as env:
        assert not env.config.hears(Origin("telegram", "8", "", "8", "dm"))
        bot.say("SAY: stranger", user=8)
        bot.say("SAY: guest", user=7)
        await eventually(lambda: bot.replies(7) == ["guest"])
    assert len(enso.calls()) == 1
