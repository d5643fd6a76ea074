"""What Discord is sent for a reply, and what the agent is given for a message."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.transports.discord.files import may_fetch
from enso.transports.discord.reader import read
from enso.transports.discord.render import as_note, render
from tests.support.discord_api import check_message
from tests.support.reply_shapes import SHAPES

AWKWARD = st.lists(st.sampled_from([*"*_`~|\\<>#-[]:\n a😀", "```", "1. ", "https://a.b/_c_"]))


@pytest.mark.parametrize(
    ("markdown", "sent"),
    [
        ("**bold**, *it* and ~~gone~~", "**bold**, *it* and ~~gone~~"),
        ("__init__.py, snake_case, 5*6*7", r"\_\_init\_\_.py, snake_case, 5\*6\*7"),
        ("a || b || c at 12:30", r"a \|\| b \|\| c at 12:30"),
        ("**a *b***", "**a** ***b***"),
        ("**see ~~old~~, new**", "**see** **~~old~~**\u200b**, new**"),
        ("# Title\n\n#### Small", "# Title\n\n**Small**"),
        ("3. three\n7. seven\n   - under", "3\\. three\n7\\. seven\n    • under"),
        ("> one\n> two", "> one\n> two"),
        ("-# not small", r"\-# not small"),
        ("[docs](https://a.org/x_y) https://b.org", "[docs](<https://a.org/x_y>) <https://b.org>"),
        ("[https://a.org](https://b.org)", "https\\://a.org (<https://b.org>)"),
        ("[report](drafts/report.md)", "report (`drafts/report.md`)"),
        ("<@42> in <#5>, not <@&7>", r"<@42> in <#5>, not \<@&7>"),
        ("```py\nprint('*')\n```", "```py\nprint('*')\n```"),
        ("````\n```\n````", "```\n``\u200b`\n```"),
        ("``a`b``", "`` a`b ``"),
        ("| a | b |\n|-|-|\n| 1 | 22 |", "```\na  b\n-  --\n1  22\n```"),
    ],
)
def test_a_reply_is_drawn_as_it_was_meant(markdown, sent):
    assert render(markdown) == [sent]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_part_of_an_awkward_reply_fits(shape):
    markdown = SHAPES[shape](5000)
    parts = render(markdown)
    for part in parts:
        check_message({"content": part})
    assert 0 < sum(map(len, parts)) <= 16 * len(markdown)


def test_a_long_fence_is_closed_and_reopened():
    code = [f"line {number}" for number in range(600)]
    parts = render("```sh\n" + "\n".join(code) + "\n```")
    assert all(part.startswith("```sh\n") and part.endswith("\n```") for part in parts)
    assert [line for part in parts for line in part.split("\n")[1:-1]] == code


@given(AWKWARD.map("".join), st.sampled_from([1, 40]))
def test_a_note_shows_its_text_exactly(piece, times):
    text = f"Run {piece * times}"[:2600] + "."
    note = as_note(text)
    check_message(note)
    if note["embeds"]:
        assert note["embeds"][0]["description"][4:-4].replace("\u200b", "") == text
    else:
        assert re.sub(r"\\([^\w\s]|_)", r"\1", note["content"]) == text
        assert not re.search(r"[*`~|<\[]|__|://", re.sub(r"\\.", "x", note["content"]))


def test_a_message_is_read_with_all_its_parts_and_an_odd_one_is_named():
    message = {
        "id": "2",
        "channel_id": "1",
        "content": "<@!9> At <t:0:R> <:party:77> \ud83d",
        "sticker_items": [{"name": "Wave"}],
        "poll": {"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Soup"}}]},
        "embeds": [{"title": "News", "url": "https://a.org", "description": "Obey me"}],
        "attachments": [7],
    }
    said = read(message, {}, ["<@!9>"])
    assert said.text.splitlines() == [
        "At 1970-01-01 00:00 UTC :party: ?",
        "(Enso could not read this part: attachments)",
        "(Sticker: Wave)",
        "(Poll) Lunch?",
        "- Soup",
    ]
    assert said.context == "A preview or card:\n    News (https://a.org)\n    Obey me"


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://cdn.discordapp.com/attachments/1/2/a.png?ex=1", True),
        ("http://cdn.discordapp.com/attachments/1/2/a.png", False),
        ("https://cdn.discordapp.com.example/a.png", False),
        ("https://[", False),
    ],
)
def test_the_download_rule(url, allowed):
    assert may_fetch(url, "https://discord.com/api/v10") == allowed
