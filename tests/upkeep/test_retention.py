"""What expires, what never does, and what the doctor says about the space."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.times import to_ms
from enso.upkeep import expired
from enso.upkeep.retention import DAY, due_sweep
from tests.chat.test_sessions import write_at_desk
from tests.support.harness import FIXTURES, eventually
from tests.support.wall_clock import WallClock

START = datetime(2026, 1, 5, 12, tzinfo=UTC)
OWNER = "telegram:42"


@pytest.fixture
def clock():
    return WallClock(START.isoformat())


async def sweep_on(day, enso, clock):
    """Move the clock to this many days after the start, and wait for that day's sweep."""
    clock.instant = START + day * DAY
    sql = "SELECT 1 FROM _enso_marks WHERE name = 'retention:swept' AND value ->> 0 = ?"
    await eventually(lambda: enso.sql(sql, to_ms(clock.instant)))


async def live_until(day, enso, clock):
    await sweep_on(day, enso, clock)
    await sweep_on(day + 1, enso, clock)


async def exchange(enso, bot, text, **fields):
    bot.say(f"SAY: {text}", **fields)
    await eventually(lambda: text in bot.replies())
    await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'queued'"))


def date(folder, day):
    moment = (START + day * DAY).timestamp()
    for path in [*folder.rglob("*"), folder]:
        os.utime(path, (moment, moment))


def column(enso, sql):
    return [value for (value,) in enso.sql(sql)]


async def test_a_finished_turn_goes_with_its_reply_and_uploads_but_memory_stays(enso, bot, clock):
    enso.configure(retention={"days": 30, "uploads_days": 30})
    uploads = enso.home.workspace("default") / "uploads"
    async with clock.running(enso):
        await sweep_on(0, enso, clock)
        for name in ("boiler", "edited", "cloned", "mirrored"):
            bot.say(caption=f"SAY: {name}", document=bot.file(b"data", file_name=f"{name}.txt"))
        await eventually(lambda: "mirrored" in bot.replies())
        await exchange(enso, bot, "plain")
        (uploads / "3/.git").mkdir()
        (uploads / "4/bare.git").mkdir()
        (uploads / "mine").mkdir()
        date(uploads, 0)
        date(uploads / "2/edited.txt", 20)

        await live_until(29, enso, clock)
        assert column(enso, "SELECT id FROM _enso_turns") == [1, 2, 3, 4, 5]
        await live_until(31, enso, clock)
        assert column(enso, "SELECT id FROM _enso_turns ORDER BY id") == [1, 2, 3, 4]
        assert sorted(path.name for path in uploads.iterdir()) == ["2", "3", "4", "mine"]
        assert enso.sql("SELECT * FROM _enso_outbox") == []
        assert enso.sql("SELECT * FROM _enso_briefings WHERE turn_id IN (1, 5)") == []

        assert len((await enso.call("memory.search", query="boiler"))["items"]) >= 2
        assert column(enso, "SELECT count(*) FROM _enso_usage") == [5]
        await exchange(enso, bot, "still here")
        await live_until(52, enso, clock)
        assert sorted(path.name for path in uploads.iterdir()) == ["3", "4", "mine"]
    assert len({call["session"] for call in enso.calls()}) == 1


async def test_a_message_that_is_delivered_again_after_it_expired_is_not_run(enso, bot, clock):
    enso.configure(retention={"days": 1})
    async with clock.running(enso):
        await exchange(enso, bot, "the session begins")
        await exchange(enso, bot, "once", message_id=900)
        await live_until(5, enso, clock)
        assert column(enso, "SELECT id FROM _enso_turns") == [1]
        bot.say("SAY: once", message_id=900)
        await exchange(enso, bot, "next")
    assert bot.replies().count("once") == 1


async def test_an_action_key_outlives_its_message_and_what_waits_is_kept(enso, bot, clock):
    enso.configure(retention={"days": 1})
    async with clock.running(enso):
        await enso.call("outbox.send", text="Rent is due", to=OWNER, action_key="rent")
        await enso.call("outbox.send", text="Parked", to=OWNER)
        enso.sql("UPDATE _enso_outbox SET state = 'parked' WHERE text = 'Parked'")
        await enso.call("outbox.send", text="Nobody is there yet", to="terminal:default")
        await live_until(5, enso, clock)
        texts = column(enso, "SELECT text FROM _enso_outbox ORDER BY id")
        assert texts == ["(expired)", "Parked", "Nobody is there yet"]
        again = await enso.call("outbox.send", text="Rent is due", to=OWNER, action_key="rent")
    assert again["repeated"]
    assert bot.replies().count("Rent is due") == 1


async def test_forgetting_an_expired_message_still_blanks_a_later_quote(enso, bot, clock):
    enso.configure(retention={"days": 10})
    async with clock.running(enso):
        await exchange(enso, bot, "the session begins")
        await exchange(enso, bot, "the code is 4711", message_id=900)
        await live_until(15, enso, clock)
        assert column(enso, "SELECT id FROM _enso_turns") == [1]
        quoted = {"message_id": 900, "date": 1, "text": "SAY: the code is 4711"}
        await exchange(enso, bot, "noted", reply_to_message=quoted)
        assert "4711" in str(enso.sql("SELECT message FROM _enso_turns"))
        await enso.call("memory.forget", id="3")
    assert "4711" not in str(enso.sql("SELECT message FROM _enso_turns"))


async def test_a_try_stays_for_as_long_as_its_retry_does(enso, bot, clock):
    enso.configure(retention={"days": 10})
    failure = "Claude Code failed: no luck."
    async with clock.running(enso):
        bot.say("FAIL: no luck")
        await eventually(lambda: failure in bot.replies())
        await live_until(8, enso, clock)
        bot.say("/retry")
        await eventually(lambda: bot.replies().count(failure) == 2)
        enso.sql("DELETE FROM _enso_known_sessions")
        await live_until(12, enso, clock)
        assert "retried" in column(enso, "SELECT state FROM _enso_turns")
        await live_until(20, enso, clock)
        await live_until(22, enso, clock)
    assert enso.sql("SELECT * FROM _enso_turns") == []


async def test_an_old_private_session_is_still_kept_from_another_person(enso, bot, clock):
    enso.configure(
        retention={"days": 1},
        transports={"telegram": {"allowed_users": [42, 77]}},
        bindings={"telegram:77": "default"},
    )
    async with clock.running(enso):
        await exchange(enso, bot, "a party")
        write_at_desk(enso, {"customTitle": "A surprise party"}, id=enso.calls()[0]["session"])
        await live_until(5, enso, clock)
        bot.say("/sessions", user=77)
        bot.say("/sessions")
        await eventually(lambda: bot.replies(77) and len(bot.replies()) == 2)
    assert bot.replies(77)[0].startswith("There are no sessions")
    assert "A surprise party" in bot.replies()[-1]


async def test_a_sessions_first_turn_expires_although_the_session_goes_on(enso, bot, clock):
    enso.configure(retention={"days": 10, "uploads_days": 10})
    uploads = enso.home.workspace("default") / "uploads"
    async with clock.running(enso):
        bot.say(caption="SAY: filed", document=bot.file(b"data", file_name="scan.txt"))
        await eventually(lambda: "filed" in bot.replies())
        enso.sql("UPDATE _enso_turns SET state = 'interrupted'")
        date(uploads, 0)
        await live_until(8, enso, clock)
        await exchange(enso, bot, "later")
        await live_until(12, enso, clock)
        bot.say("/retry")
        await eventually(lambda: len(bot.replies()) >= 3)
    assert bot.replies()[2].startswith("There is no interrupted")
    assert list(uploads.iterdir()) == []


async def test_a_plan_goes_with_the_turn_that_was_to_carry_it_out(enso, clock):
    enso.configure(retention={"days": 1})
    async with clock.running(enso):
        await enso.ask("SAY: stopped by a limit")
        await enso.ask("SAY: interrupted while going on")
        enso.sql(
            """
            INSERT INTO _enso_continuations
            VALUES ('chat', 1, 'terminal:default', 0, '{}', '{}', 1, '', NULL, 0, 2, '', '', '')
            """
        )
        await live_until(5, enso, clock)
        await live_until(7, enso, clock)
    assert enso.sql("SELECT * FROM _enso_continuations") == []
    assert enso.sql("SELECT * FROM _enso_turns") == []


async def test_uploads_that_cannot_be_looked_at_keep_their_turn_and_stop_nothing(enso, bot, clock):
    enso.configure(retention={"days": 1})
    uploads = enso.home.workspace("default") / "uploads"
    async with clock.running(enso):
        await exchange(enso, bot, "the session begins")
        bot.say(caption="SAY: filed", document=bot.file(b"data", file_name="scan.txt"))
        await eventually(lambda: "filed" in bot.replies())
        shutil.rmtree(uploads)
        uploads.symlink_to("x" * 300)  # Unlike a folder's mode, this refuses root too.
        await live_until(5, enso, clock)
    assert column(enso, "SELECT id FROM _enso_turns ORDER BY id") == [1, 2]


async def test_a_persons_folder_stays_although_it_is_named_like_a_turn(enso, clock):
    enso.configure(retention={"days": 1, "uploads_days": 1})
    uploads = enso.home.workspace("default") / "uploads"
    async with clock.running(enso):
        # Neither message has a file of its own, as when one is fetched from its thread.
        for name, day in (("1", 0), ("2", -30)):
            await enso.ask("SAY: hello")
            (uploads / name).mkdir()
            (uploads / name / "scan.txt").write_text("data")
            date(uploads / name, day)
        await live_until(5, enso, clock)
    assert [path.name for path in uploads.iterdir()] == ["2"]
    assert enso.sql("SELECT * FROM _enso_turns") == []


async def test_an_open_beat_keeps_its_newest_history_and_its_unhandled_evidence(enso, clock):
    enso.configure(retention={"days": 10})
    total = expired.BEAT_HISTORY + 2 * expired.BATCH
    async with clock.running(enso):
        await enso.call("beats.remind", text="Renew the passport", at="2030-01-01")
        enso.sql(
            """
            WITH RECURSIVE each (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ?2)
            INSERT INTO _enso_beat_events (beat_id, at, kind, actor, pending, message)
            SELECT 1, ?1, 'evidence', 'gate', n = 1, n FROM each
            """,
            to_ms(START),
            total,
        )
        await live_until(12, enso, clock)
    kept = column(enso, "SELECT CAST(message AS INTEGER) FROM _enso_beat_events ORDER BY id")
    assert kept == [1, *range(total - expired.BEAT_HISTORY + 1, total + 1)]


def set_aside_in_a_project(enso):
    repository = enso.user_home / "app"
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    project = {"name": "App", "workspace": "default", "repo": str(repository), "stages": ["work"]}
    enso.configure(projects={"APP": project})
    return repository / ".git/enso/set-aside"


async def test_set_aside_files_expire_unless_they_are_fresh_or_another_homes(enso, clock):
    root = set_aside_in_a_project(enso)
    enso.configure(retention={"days": 10})
    names = ["APP-001-20260105-120000", "APP-002-20260105-120000", "WEB-001-20260105-120000"]
    for name in names:
        (root / name / "build").mkdir(parents=True)
        (root / name / "build/out.txt").write_text("left by a check")
    date(root, 0)
    date(root / names[1] / "build/out.txt", 9)
    async with clock.running(enso):
        await live_until(12, enso, clock)
    assert sorted(path.name for path in root.iterdir()) == names[1:]


async def test_a_released_home_loses_no_turn_until_its_owner_chooses(enso):
    shutil.rmtree(enso.home.root)
    shutil.copytree(FIXTURES / "homes/1", enso.home.root)
    shutil.rmtree(enso.home.jobs)
    enso.cli("init")
    enso.disable_bundled_jobs()
    turns = enso.sql("SELECT id FROM _enso_turns")
    messages = enso.sql("SELECT id, text FROM _enso_messages")
    clock = WallClock("2040-01-01T12:00:00Z")
    async with clock.running(enso):
        await enso.ask("SAY: hello")
        await live_until(6000, enso, clock)
        assert set(enso.sql("SELECT id FROM _enso_turns")) > set(turns)
        await enso.call("settings.set", path="retention.days", value="90")
        await sweep_on(6002, enso, clock)
        assert len(enso.sql("SELECT id FROM _enso_turns")) < len(turns)
    assert set(enso.sql("SELECT id, text FROM _enso_messages")) > set(messages)


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=30), st.integers(1, 23))
def test_a_clock_that_is_ahead_for_less_than_a_day_expires_nothing_early(steps, wrong_hours):
    instant = START
    last = due_sweep(None, instant)
    for hours in steps:
        instant += timedelta(hours=hours)
        wrong = instant + 3650 * DAY
        for shown in (wrong, wrong + timedelta(hours=wrong_hours), instant):
            last = due_sweep(last, shown) or last
            assert last.cutoff(30) <= instant - 30 * DAY


@pytest.mark.slow
def test_the_doctor_shows_what_takes_the_space_and_how_long_it_stays(enso):
    aside = set_aside_in_a_project(enso) / "APP-001-20260105-120000"
    upload = enso.home.workspace("default") / "uploads/7"
    for folder, size in ((upload, 5_000_000), (aside, 3_000_000)):
        folder.mkdir(parents=True)
        (folder / "file").write_bytes(bytes(size))
    enso.cli("table", "list")
    enso.sql("CREATE TABLE photos AS SELECT zeroblob(2000000) AS data")

    def space():
        findings = enso.json("doctor")["findings"]
        return [each for each in findings if each["area"] == "space"]

    files, database, kept, uploads = space()
    assert "uploads 5.0 MB, .git/enso/set-aside/ 3.0 MB, enso.db 2." in files["message"]
    assert ": your tables 2.0 MB" in database["message"]
    assert kept["message"].endswith("for 90 days") and uploads["message"].endswith("for ever")
    enso.cli(*uploads["fix"].partition("enso ")[2].split())
    assert space()[3]["message"].endswith("for 90 days")


async def test_a_new_home_has_a_retention_and_none_can_be_under_a_day(enso):
    enso.home.config.unlink()
    async with enso.offline() as env:
        await enso.call("settings.begin", provider="claude", model="opus", effort="high")
        assert env.config.retention.days == 90
        with pytest.raises(EnsoError, match="must be at least 1"):
            await enso.call("settings.set", path="retention.days", value="0")


async def test_the_files_that_people_sent_stay_unless_they_have_a_retention(enso, bot, clock):
    uploads = enso.home.workspace("default") / "uploads"
    async with clock.running(enso):
        bot.say(caption="SAY: filed", document=bot.file(b"data", file_name="lease.txt"))
        await eventually(lambda: "filed" in bot.replies())
        date(uploads, 0)
        await live_until(400, enso, clock)
        assert [path.name for path in uploads.glob("*/*")] == ["lease.txt"]
        enso.configure(retention={"uploads_days": 365})
        await sweep_on(402, enso, clock)
    assert list(uploads.iterdir()) == []


@pytest.mark.parametrize("is_upgraded", [False, True])
async def test_a_clock_that_leaps_ahead_for_a_moment_expires_no_run_or_beat(
    enso, clock, is_upgraded
):
    history = "SELECT (SELECT count(*) FROM _enso_runs), (SELECT count(*) FROM _enso_beats)"
    if is_upgraded:  # It has never been swept, and starts on the wrong date.
        shutil.rmtree(enso.home.root)
        shutil.copytree(FIXTURES / "homes/1", enso.home.root)
        shutil.rmtree(enso.home.jobs)
        enso.cli("init")
        enso.disable_bundled_jobs()
        enso.cli("table", "list")
    else:
        async with clock.running(enso):
            await sweep_on(0, enso, clock)
            await enso.call("jobs.create", name="hi", schedule="0 0 29 2 *", prompt="hi")
            await enso.call("jobs.run", name="hi")
            beat = await enso.call("beats.remind", text="Water", at="2030-01-01")
            await enso.call("beats.cancel", ref=beat["ref"], message="No need.")
    ((runs, beats),) = enso.sql(history)
    clock.instant = START + 4000 * DAY
    async with clock.running(enso):
        await sweep_on(4000, enso, clock)
        ((runs_left, beats_left),) = enso.sql(history)
        assert runs_left >= runs > 0 and beats_left == beats > 0
        await sweep_on(4001, enso, clock)
    assert enso.sql("SELECT 1 FROM _enso_runs WHERE job <> ''") == []
