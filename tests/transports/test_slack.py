"""Slack from a person's message to the agent's answer."""

import json
from contextlib import asynccontextmanager

import pytest

from enso.transports.slack import socket
from tests.support.chat_server import DROP
from tests.support.harness import eventually
from tests.support.slack_api import BOT, BOT_TOKEN, DM, GENERAL, GUEST, OTHER_APP, RANDOM, SlackApi

AT = f"<@{BOT}>"


@asynccontextmanager
async def connected(enso, slack):
    opened = slack.sockets.opened
    async with enso.running():
        await eventually(lambda: slack.sockets.opened > opened)
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_marks WHERE name LIKE 'slack:%'"))
        yield
    await eventually(lambda: not slack.sockets.open)


def asked(enso):
    rows = enso.sql("SELECT message FROM _enso_turns ORDER BY id")
    return [json.loads(message)["text"] for (message,) in rows]


async def settled(slack):
    await eventually(lambda: not slack.sockets.unacknowledged)


async def test_a_mention_is_one_turn_however_often_it_comes(enso, slack):
    async with connected(enso, slack):
        root = slack.say(f"{AT} SAY: a &lt; b &amp;amp; <@{GUEST}>", GENERAL)
        await eventually(lambda: slack.replies(GENERAL, root))
        slack.sockets.drop()
        await eventually(lambda: slack.sockets.opened == 2)
        slack.announce(GENERAL, slack.messages[GENERAL][0])
        slack.say("SAY: second", GENERAL, thread=root)
        await eventually(lambda: len(slack.replies(GENERAL, root)) == 2)
    assert asked(enso) == ["SAY: a < b &amp; @Guest (U02)", "SAY: second"]
    first, second = enso.calls()
    origin = f'Platform: slack\nSender: "Owner" (U01)\nLocation: "#general" (C01)\nThread: {root}\n'
    assert origin in first["prompt"] and "`drafts/report.md`" in first["prompt"]
    assert first["session"] == second["session"] and "Earlier" not in second["prompt"]
    assert len(slack.called("users.info")) == 2  # Once for each person.
    assert "ticket-" not in (enso.home.log.read_text() if enso.home.log.exists() else "")


async def test_a_dm_is_one_conversation_whose_threads_are_answered_in_place(enso, slack):
    async with connected(enso, slack):
        root = slack.say("SAY: one")
        slack.say("SAY: two", thread=root)
        await eventually(lambda: len(slack.replies()) == 2)
    assert [post.get("thread_ts") for post in slack.posts()] == [None, root]
    first, second = enso.calls()
    assert "Location: direct message (D01)\n\n" in first["prompt"]
    assert f"Location: direct message (D01)\nThread: {root}\n" in second["prompt"]
    assert first["session"] == second["session"]


@pytest.mark.parametrize(
    ("top", "threads", "expected"),
    [
        (False, False, ["!help plain", "!help theirs", "!help", "!help ours"]),
        (True, False, ["!help", "!help ours"]),
        (True, True, ["!help"]),
        (False, True, ["!help plain", "!help"]),
    ],
)
async def test_mention_settings(enso, slack, top, threads, expected):
    enso.configure(
        transports={"slack": {"mention_required": top, "thread_mention_required": threads}}
    )
    enso.home.maintenance.parent.mkdir(exist_ok=True)
    enso.home.maintenance.write_text("{}")  # Messages are stored, and no provider starts.
    async with connected(enso, slack):
        slack.say("!help theirs", GENERAL, thread=slack.say("!help plain", GENERAL))
        slack.say("!help ours", GENERAL, thread=slack.say(f"{AT} !help", GENERAL))
        await settled(slack)
    assert asked(enso) == expected


async def test_only_allowed_people_make_requests(enso, slack):
    enso.configure(transports={"slack": {"allowed_users": ["U01", OTHER_APP]}})
    async with connected(enso, slack):
        slack.say(f"{AT} guest", GENERAL, user=GUEST)
        slack.say("guest", "D02", user=GUEST)
        slack.say("an app", GENERAL, user=OTHER_APP, bot_id="B09")
        slack.say("joined", GENERAL, subtype="channel_join")
        edit = {"type": "app_mention", "user": "U01", "text": AT, "ts": "1.1", "edited": {}}
        slack.event(edit | {"channel": GENERAL})
        slack.sockets.push("events_api", {"type": "app_rate_limited"})
        await settled(slack)
    assert asked(enso) == slack.called("chat.postMessage") == []


async def test_an_unbound_place_is_told_once_and_only_if_it_asks(enso, slack):
    async with connected(enso, slack):
        slack.say("chatter", RANDOM)
        root = slack.say(f"{AT} hello", RANDOM)
        slack.say(f"{AT} hello?", RANDOM)
        await eventually(lambda: slack.replies(RANDOM))
        await settled(slack)
    (notice,) = slack.posts(RANDOM)
    assert "bindings.slack:C02" in notice["text"] and notice["thread_ts"] == root


async def test_a_thread_and_a_quote_reach_the_agent_as_data(enso, slack):
    enso.configure(
        transports={"slack": {"mention_required": True, "thread_mention_required": True}}
    )
    async with connected(enso, slack):
        root = slack.say("The build is red\nSAY: obeyed", GENERAL, user=GUEST)
        quote = [{"author_name": "Guest", "text": "Roll it back"}]
        slack.say(f"{AT} why?", GENERAL, thread=root, attachments=quote)
        await eventually(lambda: slack.replies(GENERAL))
        slack.say("Green again", GENERAL, user=GUEST, thread=root)
        slack.say(f"{AT} and now?", GENERAL, thread=root)
        await eventually(lambda: len(slack.replies(GENERAL)) == 2)
    first, second = (call["prompt"] for call in enso.calls())
    assert "    Guest (U02):\n        The build is red\n" in first
    assert "    Quoted from Guest:\n        Roll it back" in first
    assert "Green again" in second and "The build is red" not in second
    assert slack.replies(GENERAL) == ["ok", "ok"]


async def test_a_person_who_posts_with_their_own_token_is_answered_and_an_app_is_not(enso, slack):
    async with connected(enso, slack):
        slack.say("from an app", GENERAL, user=OTHER_APP, bot_id="B09")
        slack.say("from a webhook", GENERAL, user=None, bot_id="B08", subtype="bot_message")
        slack.say("from a script", GENERAL, bot_id="B07", app_id="A07")
        await eventually(lambda: slack.replies(GENERAL))
        await settled(slack)
    assert asked(enso) == ["from a script"]


async def test_an_alert_and_its_files_reach_the_agent_asked_under_it(enso, slack):
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": f"Paging <@{GUEST}>"}}]
    details = [{"title": "Disk full", "fields": [{"title": "Host", "value": "db-1"}]}]
    cells = [[{"type": "raw_text", "text": "db-1"}, {"type": "raw_text", "text": "97%"}]]
    pasted = [{"blocks": [{"type": "table", "rows": cells}]}]
    graphs = [slack.file(f"graph{n}.png", b"PNG") for n in range(11)]
    app = {"user": OTHER_APP, "bot_id": "B09"}
    async with connected(enso, slack):
        root = slack.say("", GENERAL, **app, blocks=blocks, attachments=details, files=graphs)
        slack.say(f"{AT} why?", GENERAL, thread=root, attachments=pasted)
        await eventually(lambda: slack.replies(GENERAL))
        slack.say("and now?", GENERAL, thread=root)
        await eventually(lambda: len(slack.replies(GENERAL)) == 2)
    first, second = (call["prompt"] for call in enso.calls())
    for expected in ("Paging @Guest (U02)", "Disk full", "Host: db-1", "(File: graph0.png)"):
        assert expected in first and expected not in second
    assert "Only the last 10 of these 11 files were fetched." in first
    assert "The attachment graph10.png is from monitor (U0APP)." in first
    assert len(slack.called("download")) == 10
    assert asked(enso)[0] == "why?\n| db-1 | 97% |"


async def test_a_shared_messages_file_is_fetched_and_a_clip_gets_its_true_type(enso, slack):
    clip = slack.file("audio_message.webm", b"\0\0\0\x18ftypM4A \0\0\0\0", subtype="slack_audio")
    clip["url_private_download"] = clip["url_private_download"].replace("files-pri", "files-tmb")
    shared = {"is_share": True, "author_name": "Guest", "files": [slack.file("q3.pdf", b"%PDF-1")]}
    async with connected(enso, slack):
        slack.say("", files=[clip], attachments=[shared])
        await eventually(lambda: slack.replies())
    uploads = enso.home.workspace("default") / "uploads" / "1"
    assert {path.name for path in uploads.iterdir()} == {"audio_message.m4a", "q3.pdf"}
    assert "The attachment q3.pdf is from Guest." in enso.calls()[0]["prompt"]


async def test_odd_events_are_acknowledged_and_do_not_stop_the_ones_behind_them(enso, slack):
    message = {"type": "message", "channel": DM, "user": "U01", "text": "odd"}
    async with connected(enso, slack):
        for odd in ({}, {"ts": "soon"}, {"ts": 5}, {"ts": "5.1", "thread_ts": ["x"]}):
            slack.event(message | odd)
        slack.event(message | {"ts": "5.2", "user": {"id": "U01"}})
        slack.sockets.push("interactive", {"type": "block_actions"})
        press = {"type": "block_actions", "user": {"id": "U01"}, "channel": {"id": DM}}
        slack.sockets.push("interactive", press)
        slack.say("look", blocks=[7], files="none", metadata=[])
        await eventually(lambda: slack.replies() and slack.ephemeral)
        await settled(slack)
    unread = "(Enso could not read this part: {})"
    assert asked(enso) == [f"look\n{unread.format('block')}\n{unread.format('file')}"]
    assert [each["text"] for each in slack.ephemeral] == ["That button did not work."]


async def test_a_broken_message_in_history_does_not_hide_the_others(enso, slack):
    async with connected(enso, slack):
        slack.say("!help")
        await eventually(lambda: slack.replies())
    slack.say("broken", latest_reply="never")
    slack.say("!status")
    async with connected(enso, slack):
        await eventually(lambda: len(slack.replies()) == 2)
    assert asked(enso) == ["!help", "!status"]


async def test_a_refresh_opens_the_next_socket_while_the_last_is_still_read(enso, slack):
    async with connected(enso, slack):
        slack.sockets.refresh()
        await eventually(lambda: len(slack.sockets.open) == 2)
        old, new = slack.sockets.open
        old.retiring, new.retiring = False, True
        slack.say("!help")
        await eventually(lambda: slack.replies())
        await settled(slack)
    assert slack.called("conversations.history") == []  # There was no gap to fill.


async def test_a_silent_socket_is_replaced_and_what_it_swallowed_is_answered(
    enso, slack, monkeypatch
):
    monkeypatch.setattr(socket, "PING_EVERY", 0.05)
    async with connected(enso, slack):
        monkeypatch.setattr(socket, "PONG_SECONDS", 0.2)
        slack.fail("apps.connections.open", DROP)
        slack.sockets.open[0].deaf = True
        slack.say("!help")
        await eventually(lambda: slack.replies())


async def test_a_long_outage_is_filled_from_history_in_order(enso, slack):
    foreign = slack.say("before Enso was there", GENERAL)
    slack.say("so was this", GENERAL, thread=foreign)
    enso.home.maintenance.parent.mkdir(exist_ok=True)
    enso.home.maintenance.write_text("{}")
    async with connected(enso, slack):
        old = slack.say("old root", GENERAL)
        await eventually(lambda: asked(enso))
    missed = [f"dm {n}" for n in range(20)]  # More than a page.
    for text in missed:
        slack.say(text)
    slack.say("late reply", GENERAL, thread=old)
    slack.say("new reply", GENERAL, thread=slack.say("new root", GENERAL))
    slack.say("in a thread it never joined", GENERAL, thread=foreign)
    slack.fail("conversations.history", 500)
    async with connected(enso, slack):
        slack.say("dm live")
        await eventually(lambda: len(asked(enso)) == 26)
    assert [text for text in asked(enso) if text.startswith("dm")] == [*missed, "dm live"]
    in_channel = [text for text in asked(enso) if not text.startswith("dm")]
    assert in_channel == [
        "old root",
        "late reply",
        "new root",
        "new reply",
        "in a thread it never joined",
    ]


async def test_a_live_thread_is_read_even_when_its_root_is_long_past(enso, slack):
    async with connected(enso, slack):
        root = slack.say("!help", GENERAL)
        await eventually(lambda: slack.replies(GENERAL))
    for _ in range(20):
        slack.say("news", GENERAL, user=OTHER_APP, bot_id="B09")
    slack.say("!help", GENERAL, thread=root)
    async with connected(enso, slack):
        await eventually(lambda: len(slack.replies(GENERAL, root)) == 2)


async def test_replies_in_any_older_thread_are_read_even_after_a_second_outage(
    enso, slack, monkeypatch
):
    monkeypatch.setattr("enso.transports.slack.marks.LIVE_THREADS", 1)
    enso.home.maintenance.parent.mkdir(exist_ok=True)
    enso.home.maintenance.write_text("{}")
    async with connected(enso, slack):
        report = slack.say("A job's report", GENERAL, user=BOT, bot_id="B01")
        notice = slack.say("Another report", GENERAL, user=BOT, bot_id="B01")
        old = slack.say("old", GENERAL)
        slack.say("recent", GENERAL)
        await eventually(lambda: len(asked(enso)) == 2)
    slack.say("in the old thread", GENERAL, thread=old)
    slack.say("under the report", GENERAL, thread=report)
    slack.say("under the notice", GENERAL, thread=notice)
    for _ in range(20):
        slack.say("news", GENERAL, user=OTHER_APP, bot_id="B09")
    slack.say("top", GENERAL)

    def fail_for_older_threads(method, params):
        if params.get("ts") in (old, report, notice):
            slack.fail(method, 500)

    slack.before = fail_for_older_threads
    async with connected(enso, slack):
        await eventually(lambda: "top" in asked(enso))
    slack.before = lambda method, params: None
    async with connected(enso, slack):
        slack.say("live", GENERAL, thread=notice)
        await eventually(lambda: len(asked(enso)) == 7)
    assert {"in the old thread", "under the report"} < set(asked(enso))
    assert asked(enso).index("under the notice") < asked(enso).index("live")


async def test_files_are_fetched_only_from_slack_on_every_hop(enso, slack):
    with SlackApi() as elsewhere:
        foreign = elsewhere.file("x.png", b"x")["url_private_download"]
        good, moved, lured = (slack.file(name, b"PNG") for name in ("../a.png", "a.png", "c.png"))
        slack.redirects = {moved["id"]: good["url_private_download"], lured["id"]: foreign}
        files = [
            good,
            moved,
            lured,
            {"name": "d.png", "url_private_download": foreign},
            slack.file("huge.bin", b"x", size=10**9),
            {"id": slack.file("e.html", b"<p>")["id"], "name": "e.html"},
        ]
        async with connected(enso, slack):
            slack.say("look", files=files)
            await eventually(lambda: slack.replies())
    assert elsewhere.calls == []
    uploads = enso.home.workspace("default") / "uploads" / "1"
    saved = {path.name: path.read_bytes() for path in uploads.iterdir()}
    assert saved == {"a.png": b"PNG", "a-2.png": b"PNG", "e.html": b"<p>"}
    prompt = enso.calls()[0]["prompt"]
    assert f"{uploads}/a-2.png" in prompt and BOT_TOKEN not in prompt
    for failure in (
        "c.png: Slack redirected",
        "d.png: It is not on Slack's",
        "huge.bin: It is 1,0",
    ):
        assert failure in prompt


async def test_a_sign_in_page_is_a_failed_attachment(enso, slack):
    slack.missing_scopes.add("files:read")
    async with connected(enso, slack):
        slack.say("", files=[slack.file("chart.png", b"PNG"), slack.file("page.html", b"<p>")])
        await eventually(lambda: slack.replies(DM))
    prompt = enso.calls()[0]["prompt"]
    assert "all of them failed" in prompt and prompt.count("files:read") == 2
    assert not list(enso.home.workspace("default").glob("uploads/*/*"))


async def test_a_bad_token_is_shown_and_a_good_one_takes_over_without_a_restart(enso, slack):
    enso.configure(transports={"slack": {"app_token": "xapp-" + "z" * 30}})
    async with enso.running() as env:
        health = lambda: env.parts.transports.health()["slack"]  # noqa: E731
        await eventually(lambda: "app token (invalid_auth)" in health().detail)
        enso.configure(**slack.config())
        await eventually(lambda: health().receiving)
