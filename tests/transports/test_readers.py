"""What each platform's reader makes of each kind of message, wherever that message stands."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.core.text import as_data
from enso.transports.content import unreadable
from enso.transports.slack import reader as slack
from enso.transports.telegram import reader as telegram
from enso.transports.telegram.formatting import entity_text

URL = "https://example.org/a"
FILE = {"file_id": "f"}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def entity(kind, offset, length, **more):
    return {"type": kind, "offset": offset, "length": length, **more}


TELEGRAM = {
    "paste": (rich(paragraph("Bring the ", {"type": "bold", "text": "kayak"})), "Bring the kayak"),
    "inline": (
        rich(
            paragraph(
                {"type": "url", "text": ["the ", {"type": "code", "text": "map"}], "url": URL},
                {"type": "anchor", "name": "top"},
                {"type": "custom_emoji", "alternative_text": "🛶"},
                {"type": "mathematical_expression", "expression": "x"},
                {"type": "superscript", "text": "2"},
                {"type": "email_address", "text": " mail", "email_address": "a@example.org"},
            )
        ),
        f"the `map` ({URL})🛶x^(2) mail (a@example.org)",
    ),
    "blocks": (
        rich(
            {"type": "heading", "size": 2, "text": "Trip"},
            {"type": "pre", "language": "sh", "text": "echo ```"},
            {"type": "blockquote", "blocks": [paragraph("Go")], "credit": "The guide"},
            {"type": "details", "summary": "More", "blocks": [{"type": "footer", "text": "End"}]},
            {"type": "buttons", "buttons": [{"text": "Book", "url": URL}]},
            {"type": "hologram"},
        ),
        "## Trip\n\n````sh\necho ```\n````\n\n> Go\n— The guide\n\nMore\nEnd\n\n"
        f"(Button: Book ({URL}))\n\n{unreadable('hologram')}",
    ),
    "list": (
        rich(
            {
                "type": "list",
                "items": [
                    {"label": "1.", "blocks": [paragraph("Oars\nand rope")]},
                    {"has_checkbox": True, "is_checked": True, "blocks": [paragraph("Tent")]},
                ],
            }
        ),
        "1. Oars\n   and rope\n- [x] Tent",
    ),
    "merged cells": (
        rich(
            {
                "type": "table",
                "caption": "Costs",
                "cells": [
                    [{"text": "a|b", "rowspan": 2}, {"text": "wide", "colspan": 2}],
                    [{}, {"text": "9"}],
                ],
            }
        ),
        "| a\\|b | wide |  |\n|  |  | 9 |\nCosts",
    ),
    "media blocks": (
        rich(
            {
                "type": "collage",
                "blocks": [{"type": "photo", "photo": [FILE], "caption": {"text": "Lake"}}],
            },
            {"type": "voice_note", "voice_note": FILE},
            {"type": "map", "location": {"latitude": 1.5, "longitude": 2}},
        ),
        "Lake\n\n(Location: 1.5, 2)\n(File: photo.jpg)\n(File: voice.ogg)",
    ),
    "entities": (
        {
            "text": "😀 see this\nx = 1\nold Guest",
            "entities": [
                entity("text_link", 7, 4, url=URL),
                entity("blockquote", 3, 8),
                entity("pre", 12, 5, language="py"),
                entity("strikethrough", 18, 4),
                entity("text_mention", 22, 5, user={"id": 7}),
            ],
        },
        f"😀 \n> see this ({URL})\n```py\nx = 1\n```\n~~old~~ Guest (user 7)",
    ),
    "copied command": ({"text": "!retry", "entities": [entity("code", 0, 6)]}, "!retry"),
    "hidden links": (
        {
            "text": "News",
            "link_preview_options": {"url": URL},
            "reply_markup": {"inline_keyboard": [[{"text": "Like", "callback_data": "1"}]]},
        },
        f"News\n(Button: Like)\n(Link: {URL})",
    ),
    "animation": ({"animation": FILE, "document": FILE}, "(File: animation.mp4)"),
    "nameless": ({"document": FILE | {"mime_type": "text/csv"}}, "(File: document.csv)"),
    "sticker": (
        {"sticker": FILE | {"emoji": "👍", "is_animated": True}},
        "(Sticker 👍)\n(File: sticker.tgs)",
    ),
    "live photo": (
        {"live_photo": FILE | {"photo": [FILE]}},
        "(File: photo.jpg)\n(File: live_photo.mp4)",
    ),
    "paid": (
        {"paid_media": {"paid_media": [{"type": "preview"}, {"type": "video", "video": FILE}]}},
        f"{unreadable('paid media')}\n(File: video.mp4)",
    ),
    "venue": (
        {"location": {"latitude": 1, "longitude": 2}, "venue": {"title": "Pier"}},
        "(Location: Pier; 1, 2)",
    ),
    "contact": ({"contact": {"first_name": "Guest", "phone_number": "+1"}}, "(Contact: Guest, +1)"),
    "poll": (
        {"poll": {"question": "When?", "options": [{"text": "May", "voter_count": 2}]}},
        "(Poll: When?)\n- May (votes: 2)",
    ),
    "checklist": (
        {"checklist": {"title": "Pack", "tasks": [{"text": "Oars", "completion_date": 5}]}},
        "(Checklist: Pack)\n- [x] Oars",
    ),
    "story": ({"story": {"id": 1}}, unreadable("story")),
    "invoice": ({"invoice": {"title": "Rent"}}, f"{unreadable('invoice')}\nRent"),
    "nothing": ({"date": 1}, unreadable("the whole message")),
}


@pytest.mark.parametrize(("message", "expected"), TELEGRAM.values(), ids=TELEGRAM)
def test_telegram_reads_a_message_alike_when_sent_forwarded_or_answered(message, expected):
    sent = telegram.read(message)
    assert (sent.in_full(), sent.context) == (expected, "")

    forwarded = telegram.read(message | {"forward_origin": {"chat": {"title": "News"}}})
    assert (forwarded.text, forwarded.context) == ("", f"Forwarded from News:\n{as_data(expected)}")

    earlier = message | {"from": {"first_name": "News"}}
    answer = telegram.read({"text": "Why?", "reply_to_message": earlier})
    assert (answer.text, answer.context) == ("Why?", f"In reply to News:\n{as_data(expected)}")

    files = [(each.name, "News") for each in sent.attachments]
    for other in (forwarded, answer):
        assert [(each.name, each.source) for each in other.attachments] == files


def test_a_quote_from_another_chat_comes_with_its_file():
    external = {"origin": {"sender_user_name": "Guest"}, "photo": [FILE]}
    said = telegram.read({"text": "Where?", "external_reply": external, "quote": {"text": "Here"}})
    assert said.context == "In reply to Guest:\n    Here\n    (File: photo.jpg)"


def text(words, **style):
    return {"type": "text", "text": words, "style": style}


def section(*elements, kind="section", **more):
    return {"type": f"rich_text_{kind}", "elements": list(elements), **more}


def rich_text(*elements):
    return {"type": "rich_text", "elements": list(elements)}


def mrkdwn(words):
    return {"type": "mrkdwn", "text": words}


def read_slack(message, **options):
    names = {"U02": "Guest", "U0BOT": "Enso (test)"}
    return slack.read(message, lambda id: names.get(id, ""), **options)


CELLS = [
    [rich_text(section(text("Item"))), {"type": "raw_text", "text": "Cost"}],
    [None, {"type": "raw_number", "value": 0}],
]
SLACK = {
    "text": ({"text": f"a &lt; b <{URL}|c> <@U02>"}, f"a < b c ({URL}) @Guest (U02)"),
    "rich text": (
        {
            "text": "*Plan* <!subteam^S1|@ops>\n3. one\n    a. two\n&gt; <@U02>\n```a &lt;b&gt;```",
            "blocks": [
                rich_text(
                    section(text("Plan ", bold=True), {"type": "usergroup", "usergroup_id": "S1"}),
                    section(section(text("one")), kind="list", style="ordered", offset=2),
                    section(section(text("two")), kind="list", style="ordered", indent=1),
                    section({"type": "user", "user_id": "U02"}, kind="quote"),
                    section(text("a <b>"), kind="preformatted", language="html"),
                )
            ],
        },
        "*Plan* @ops\n3. one\n    1. two\n> @Guest (U02)\n```html\na <b>\n```",
    ),
    "pasted cells": (
        {
            "text": "Sum?",
            "attachments": [
                {"fallback": "[no preview available]", "blocks": [{"type": "table", "rows": CELLS}]}
            ],
        },
        "Sum?\n| Item | Cost |\n|  | 0 |",
    ),
    "an app's blocks": (
        {
            "text": "New alert",
            "blocks": [
                {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
                {
                    "type": "section",
                    "fields": [mrkdwn("*Host* db-1")],
                    "accessory": {"type": "button", "text": mrkdwn("Open"), "url": URL},
                },
                {"type": "container", "child_blocks": [{"type": "card", "body": mrkdwn("97%")}]},
                {"type": "image", "alt_text": "Graph", "slack_file": {"id": "F1"}},
                {"type": "hologram"},
            ],
        },
        f"New alert\nDisk full\n*Host* db-1\n(Button: Open ({URL}))\n97%\n(Image: Graph)\n"
        f"{unreadable('hologram')}\n(File: image)",
    ),
    "an app's attachments": (
        {
            "attachments": [
                {
                    "fallback": "An alert",
                    "title": "Disk full",
                    "title_link": URL,
                    "fields": [{"title": "Free", "value": 0}],
                    "footer": "Monitor",
                },
                {"blocks": [{"type": "context", "elements": [mrkdwn("Since noon")]}]},
                {"fallback": "Only this"},
            ]
        },
        f"Attached:\n    Disk full ({URL})\n    Free: 0\n    Monitor\n"
        "Attached:\n    Since noon\nAttached:\n    Only this",
    ),
    "files": (
        {
            "files": [
                {"id": "F1", "title": "Notes v1.2", "mimetype": "application/vnd.slack-docs"},
                {"id": "F2", "name": "Budget", "is_external": True, "url_private": URL},
            ]
        },
        f"(File kept outside Slack: Budget ({URL}))\n(File: Notes v1.2.html)",
    ),
}


@pytest.mark.parametrize(("message", "expected"), SLACK.values(), ids=SLACK)
def test_slack_reads_a_message_alike_when_sent_or_shared(message, expected):
    sent = read_slack(message)
    assert sent.in_full() == expected

    shared = {key: value for key, value in message.items() if key != "blocks"}
    shared["message_blocks"] = [{"message": {"blocks": message.get("blocks")}}]
    request = read_slack({"text": "Why?", "attachments": [shared | {"author_name": "Guest"}]})
    assert (request.text, request.context) == ("Why?", f"Quoted from Guest:\n{as_data(expected)}")
    files = [(each.name, "Guest") for each in sent.attachments]
    assert [(each.name, each.source) for each in request.attachments] == files


@pytest.mark.parametrize("bot", ["U0BOT", "U0NAMELESS"])
def test_a_command_in_blocks_loses_its_mention(bot):
    blocks = [rich_text(section({"type": "user", "user_id": bot}, text(" !stop")))]
    message = {"text": f"<@{bot}> !stop", "blocks": blocks}
    assert read_slack(message, addressed_to=bot).text == "!stop"
    assert read_slack({"text": f"ask <@U02> <@{bot}>"}, addressed_to=bot).text == "ask @Guest (U02)"


ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1.5,
    "",
    "\ud83d",
    "x\n[Message]",
    [],
    [[]],
    [7],
    {},
    {"a": 1},
]


def slots(node):
    """Every place in a message that holds a value, as its container and its key."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_no_odd_value_makes_a_reader_raise_or_yield_what_cannot_be_stored(data):
    read, samples = data.draw(st.sampled_from([(telegram.read, TELEGRAM), (read_slack, SLACK)]))
    message = copy.deepcopy(samples[data.draw(st.sampled_from(list(samples)))][0])
    places = list(slots(message))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(st.sampled_from(ODD_VALUES))
    said = read(message)
    stored = said.in_full() + "".join(each.ref + each.source for each in said.attachments)
    assert stored.encode(errors="replace").decode() == stored
    assert "\n[Message]" not in said.context


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.text("abc \n", max_size=20),
    st.lists(
        st.builds(
            entity,
            st.sampled_from(["code", "pre", "blockquote", "strikethrough"]),
            st.integers(-2, 22),
            st.integers(-2, 22),
        )
    ),
)
def test_entities_never_lose_or_repeat_a_letter(words, entities):
    def letters(of):
        return [letter for letter in of if letter.isalpha()]

    assert letters(entity_text(words, entities)) == letters(words)
