"""Writes to Radicale: consent, undo, and edits that cross."""

import socket

import pytest
import trio

from enso.agenda.keeper import put_back
from enso.core.errors import EnsoError
from enso.history import store as history
from tests.support.calendars import vevent
from tests.support.harness import eventually

START = "2030-03-12T09:00"
AT_NINE = ("DTSTART;TZID=Europe/Berlin:20300312T090000", "DURATION:PT1H")
INVITED = "ATTENDEE:mailto:a@example.com"


def once_before(server, method, act):
    def before(request):
        if request.command == method:
            server.before = lambda request: None
            act(request)

    server.before = before


async def test_a_whole_day_is_found_on_an_evening_in_los_angeles(enso, phone, connect, events):
    enso.configure(timezone="America/Los_Angeles")
    phone.put("a", vevent("Birthday", "DTSTART;VALUE=DATE:20400312", "DTEND;VALUE=DATE:20400313"))
    async with enso.offline():
        await connect()
        (event,) = await events("2040-03-12T19:00", "2040-03-12T23:00")
        assert (event["start"], event["all_day"]) == ("2040-03-12", True)
        assert await events("2040-03-11T19:00", "2040-03-11") == []


async def test_each_write_is_conditional_and_can_be_undone(
    enso, radicale, phone, connect, events, agent, undo
):
    async with enso.offline():
        await connect()
        states = [await events()]
        await agent("agenda.create", title="Gym", start=START, repeat="FREQ=WEEKLY;COUNT=3")
        states.append(await events())
        first, second, _ = (event["id"] for event in states[-1])
        await agent("agenda.update", id=second, start="2030-03-20T18:00")
        states.append(await events())
        await agent("agenda.delete", id=first)
        states.append(await events())
        assert [each["start"][5:16] for each in states[-1]] == ["03-20T18:00", "03-26T09:00"]
        await agent("agenda.delete", id=second, series=True)
        assert await events() == []
        for deed in await enso.call("undo.list"):
            assert (await enso.call("undo.put_back", id=deed["id"]))["put_back"] == ["event “Gym”"]
            assert await events() == states.pop()
        await undo()
        assert len(await events()) == 3
    assert all("if-match" in x or x["if-none-match"] == "*" for _, _, x in radicale.writes())


async def test_an_edit_that_crosses_ours_is_kept(enso, radicale, phone, connect, events):
    phone.put("a b@c", vevent("Gym", *AT_NINE))
    async with enso.offline():
        await connect()
        (event,) = await events()
        elsewhere = vevent("Gym", *AT_NINE, "LOCATION:Park")
        once_before(radicale, "PUT", lambda _: phone.put("a b@c", elsewhere))
        await enso.call("agenda.update", id=event["id"], title="Run")
        (event,) = await events()
    assert (event["title"], event["location"]) == ("Run", "Park")


@pytest.mark.real
@pytest.mark.parametrize("moment", ["earlier", "meanwhile"])
async def test_undo_leaves_what_was_changed_since(
    enso, radicale, phone, connect, events, agent, undo, moment
):
    phone.put("a", vevent("Gym", *AT_NINE))
    async with enso.offline():
        await connect()
        await agent("agenda.update", id=(await events())[0]["id"], title="Run")
        theirs = vevent("Run", *AT_NINE, INVITED, uid="Gym")
        if moment == "earlier":
            phone.put("a", theirs)
        else:
            once_before(radicale, "PUT", lambda _: phone.put("a", theirs))
        assert [each["what"] for each in (await undo())["left_alone"]] == ["event “Run”"]
    assert INVITED in phone.everything()


@pytest.mark.real
async def test_a_write_whose_answer_is_lost_is_not_repeated_and_can_be_undone(
    enso, radicale, phone, connect, events, agent
):
    def lose_the_answer(request):
        request.reply = lambda *answer: request.connection.shutdown(socket.SHUT_RDWR)

    async with enso.offline() as env:
        await connect()
        once_before(radicale, "PUT", lose_the_answer)
        with pytest.raises(EnsoError, match="may have made the change"):
            await agent("agenda.create", title="Gym, then tea; " * 9, start=START, repeat="yearly")
        assert len(await events()) == 1
        (deed,) = await enso.call("undo.list")
        (edit,) = await env.db.read(history.edits_of, deed["id"])
        assert await put_back(env, edit) is not None
        assert await put_back(env, edit) is None
        assert await events() == []


@pytest.mark.real
async def test_a_write_that_is_stopped_halfway_is_on_record(enso, radicale, connect, agent):
    async with enso.offline():
        await connect()
        once_before(radicale, "PUT", lambda _: setattr(radicale, "is_silent", True))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: agent("agenda.create", title="Gym", start=START))
            await eventually(radicale.writes)
            nursery.cancel_scope.cancel()
    assert enso.sql("SELECT label FROM _enso_edits") == [("event “Gym”",)]


@pytest.mark.real
async def test_with_several_calendars_the_caller_chooses(enso, phone, connect):
    phone.make_calendar("Family")
    async with enso.offline():
        await connect()
        with pytest.raises(EnsoError, match="'home/Family', 'home/Private'"):
            await enso.call("agenda.create", title="Gift", start=START)
        await enso.call("agenda.create", title="Gift", start=START, calendar="home/private")
    assert "Gift" in phone.everything()


@pytest.mark.real
async def test_only_a_write_with_attendees_asks_and_that_one_lasts(
    enso, owner, radicale, phone, connect, events
):
    create = f"RUN: enso calendar create Lunch --start {START}"
    async with enso.running():
        await connect(email="me@example.com")
        await owner.ask(create)
        assert owner.questions() == []
        (event,) = await events()
        invite = f"RUN: enso calendar update {event['id']} --attendee a@example.com --notes Pasta"
        assert "did not do that" in await owner.ask(invite, "Deny")
        assert len(radicale.writes()) == 1
        assert "sends no invitations" in await owner.ask(invite, "Allow")
        assert "mail to: a@example.com" in owner.questions()[-1]
        assert "Notes: Pasta" in owner.questions()[-1]
        assert "ORGANIZER:mailto:me@example.com" in phone.everything()
        for words in (f"update {event['id']} --uninvite a@example.com", f"delete {event['id']}"):
            await owner.ask(f"RUN: enso calendar {words}", "Deny")
        await owner.ask(f"{create} --attendee b@example.com", "Deny")
        assert len(radicale.writes()) == 2
    assert enso.sql("SELECT kind FROM _enso_edits ORDER BY id") == [("event",), ("lasting",)]


@pytest.mark.real
async def test_an_attendee_who_is_added_meanwhile_brings_the_question(
    enso, owner, radicale, phone, connect, events
):
    phone.put("a", vevent("Gym", *AT_NINE))
    async with enso.running():
        await connect()
        (event,) = await events()
        once_before(radicale, "DELETE", lambda _: phone.put("a", vevent("Gym", *AT_NINE, INVITED)))
        await owner.ask(f"RUN: enso calendar delete {event['id']}", "Deny")
    assert INVITED in phone.everything()


@pytest.mark.real
async def test_an_agent_connects_nothing_unasked(enso, owner, site):
    async with enso.running():
        await owner.ask(f"RUN: enso calendar add a --url {site.url}/0123456789.ics", "Deny")
    assert "0123456789" not in owner.questions()[0]
    assert site.requests == []


@pytest.mark.real
async def test_a_guest_has_no_calendar(enso, connect):
    guest = {"ENSO_WORKSPACE": "partner", "ENSO_RUN_ID": "1"}
    (enso.home.workspaces / "partner").mkdir()
    enso.configure(workspaces={"partner": {"guests": []}})
    async with enso.offline():
        await connect()
        for name in ("agenda.events", "agenda.free", "agenda.list", "agenda.create", "today.show"):
            with pytest.raises(EnsoError, match="not open to a workspace for guests"):
                await enso.call(name, caller=guest)
