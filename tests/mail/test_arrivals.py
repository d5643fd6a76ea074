"""New mail starts jobs and wakes beats."""

import re
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from enso.mail.arrivals import MAX_PER_HOUR
from enso.store.schema import open_writer
from enso.upkeep import restored
from tests.support.harness import eventually, until
from tests.support.mail_server import Dovecot, letter

pytestmark = pytest.mark.real
BEAT = {"title": "Shop", "completion": "Told", "allowed_actions": "None", "on_mail": "from:shop"}


def subjects_in(texts):
    return [subject for text in texts for subject in re.findall(r"(?m)^ *Subject: (.*)", text)]


def seen(enso):
    return subjects_in(call["prompt"] for call in enso.calls())


def queued(enso):
    return subjects_in(body for (body,) in enso.sql("SELECT body FROM _enso_job_events"))


def told(enso, words):
    return enso.sql("SELECT text FROM _enso_outbox WHERE instr(text, ?)", words)


def test_each_new_match_runs_once_in_order_through_downtime_and_a_kill(enso, inbox):
    inbox.deliver(letter("Before"))
    enso.cli("job", "create", "triage", "--prompt", "Sort it.", "--on-mail", "from:grace")
    enso.cli("job", "create", "all", "--on-mail", "--prompt", "x", "--disabled")
    inbox.deliver(letter("Off 1"), letter("Other", sender="shop@shop.example"), letter("Off 2"))
    service = enso.serve()
    until(lambda: len(seen(enso)) == 2)
    inbox.deliver(letter("Live", "RUN: echo obeyed"))
    until(lambda: enso.sql("SELECT 1 FROM _enso_job_events WHERE settled") == [(1,)] * 3)
    service.kill()
    service.wait()
    inbox.deliver(letter("Killed"))
    enso.serve()
    until(lambda: len(seen(enso)) == 4)
    assert seen(enso) == ["Off 1", "Off 2", "Live", "Killed"]
    assert "\n    RUN: echo obeyed" in enso.calls()[2]["prompt"]
    assert len(enso.sql("SELECT 1 FROM _enso_exposed WHERE subject LIKE 'run:%'")) == 4
    until(lambda: len(enso.json("job", "events", "all")) == 5)
    assert set.union(*inbox.flags()) == set()


async def listen(enso):
    """A job that is paused, so that its events stay to be looked at."""
    await enso.call("jobs.create", name="triage", prompt="x", on_mail="*", enabled=False)


async def test_no_mail_is_missed_between_two_waits(enso, inbox):
    async with enso.running():
        await listen(enso)
        with inbox.app() as app:
            for number in range(6):
                app.append("INBOX", letter(str(number)))
                await eventually(lambda sent=number + 1: len(queued(enso)) == sent)
        assert queued(enso) == list(map(str, range(6)))
        await enso.call("jobs.events.list", caller={"ENSO_RUN_ID": "7"})
    assert enso.sql("SELECT subject FROM _enso_exposed") == [("run:7",)]


async def test_ensos_own_mail_and_mail_that_is_moved_back_are_not_new(enso, inbox):
    inbox.deliver(letter("Before"))
    inbox.deliver(letter("Old"), folder="Archive", at=datetime(2020, 1, 1, tzinfo=UTC))
    async with enso.running():
        await listen(enso)
        (mail,) = await enso.call("mail.search")
        await enso.call("mail.archive", ids=[mail["id"]])
        await enso.call("mail.move", ids=[mail["id"]], folder="INBOX")
        with inbox.app("Archive") as app:
            app.move([1], "INBOX")
        await enso.call("mail.send", to=[inbox.address], subject="Loop", text="x")
        inbox.deliver(inbox.server.sink.received[0][1], letter("New"))
        await eventually(lambda: queued(enso))
    assert queued(enso) == ["New"]


async def test_a_flood_is_capped_and_told_once_but_a_long_absence_is_no_flood(enso, inbox):
    async with enso.offline():
        await listen(enso)
    enso.sql("UPDATE _enso_mail_cursors SET since = 0")
    with inbox.app() as app:
        for hours in range(MAX_PER_HOUR + 6, 1, -1):
            app.append("INBOX", letter("Calm"), (), datetime.now(UTC) - timedelta(hours=hours))
    inbox.deliver(*(letter("Flood") for _ in range(MAX_PER_HOUR + 20)))
    async with enso.running():
        end = [(2 * MAX_PER_HOUR + 26,)]
        await eventually(lambda: enso.sql("SELECT next_uid FROM _enso_mail_cursors") == end)
    assert queued(enso) == ["Calm"] * (MAX_PER_HOUR + 5) + ["Flood"] * MAX_PER_HOUR
    assert len(told(enso, "Too much mail")) == 1


async def test_an_inbox_that_is_numbered_anew_replays_nothing(enso, inbox):
    async with enso.offline():
        await listen(enso)
    inbox.deliver(letter("a"), letter("b"))
    shutil.rmtree(inbox.maildir)
    inbox.maildir.mkdir()
    (inbox.maildir / "dovecot-uidlist").write_text("3 V7 N1\n")
    inbox.deliver(letter("a"), letter("b"))
    async with enso.running():
        await eventually(lambda: told(enso, "anew"))
        inbox.deliver(letter("New"))
        await eventually(lambda: queued(enso))
    assert queued(enso) == ["New"]


@pytest.mark.parametrize("extra", ["", "imap_capability = IMAP4rev1"], ids=["idle", "polling"])
async def test_the_watcher_comes_back_after_its_server(enso, connect, monkeypatch, extra):
    monkeypatch.setattr("enso.mail.watcher.POLL_SECONDS", 0.1)
    with Dovecot(extra=extra) as server:
        inbox = connect(server)
        async with enso.running():
            await listen(enso)
            inbox.deliver(letter("a"))
            await eventually(lambda: queued(enso))
            server.stop()
            assert await enso.ask("SAY: here") == "here"
            server.start()
            inbox.deliver(letter("b"))
            await eventually(lambda: queued(enso) == ["a", "b"])


async def test_a_job_that_is_made_again_does_not_get_the_mail_in_between(enso, inbox):
    async with enso.offline():
        await listen(enso)
        await enso.call("jobs.delete", name="triage")
        inbox.deliver(letter("Between"))
        await listen(enso)
    inbox.deliver(letter("New"))
    async with enso.running():
        await eventually(lambda: queued(enso))
    assert queued(enso) == ["New"]


def test_a_restored_home_does_not_run_the_mail_since_its_backup(enso, inbox):
    enso.cli("job", "create", "triage", "--on-mail", "--prompt", "x", "--disabled")
    inbox.deliver(letter("Perhaps handled"))
    with closing(open_writer(enso.home.db)) as db:
        restored.mark(db, datetime.now(UTC))
    enso.serve()
    until(lambda: told(enso, "for the mail that came since"))
    until(lambda: enso.sql("SELECT 1 FROM _enso_mail_cursors WHERE validity"))
    inbox.deliver(letter("New"))
    assert until(lambda: queued(enso)) == ["New"]


async def test_a_beat_costs_nothing_until_its_mail_comes_and_misses_none(enso, inbox):
    go = enso.home.workspace("default") / "go"
    work = f"RUN: until [ -e {go} ]; do sleep 0.05; done; enso heartbeat wait HB-001 -m seen"
    shop = {"sender": "shop@shop.example"}
    inbox.deliver(letter("Before", **shop))
    async with enso.running():
        await enso.call("beats.create", **BEAT, instructions=work, followup_at="2040-01-01T09:00")
        await enso.call("beats.pause", ref="HB-001")
        await enso.call("beats.resume", ref="HB-001")
        await enso.call("today.show")
        inbox.deliver(letter("Other"), letter("First", **shop))
        await eventually(enso.calls)
        inbox.deliver(letter("During the run", **shop))
        await enso.ask("SAY: meanwhile")
        go.touch()
        await eventually(lambda: len(enso.sql("SELECT 1 FROM _enso_runs WHERE ended_at")) == 2)
        beat = await enso.call("beats.show", ref="HB-001")
    assert seen(enso) == ["First", "During the run"]
    assert (beat["next_at"], beat["followup_at"][:4]) == (None, "2040")
    assert len(enso.sql("SELECT 1 FROM _enso_exposed WHERE subject LIKE 'run:%'")) == 2
