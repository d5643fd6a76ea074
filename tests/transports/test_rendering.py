"""One parse, two renderers, and splitting."""

import html
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from enso.markdown.splitting import utf16
from enso.transports.slack.render import render as for_slack
from enso.transports.telegram.render import render as for_telegram
from tests.support.bot_api import check_text
from tests.support.slack_api import check_message


def marked(part):
    """Each entity of a Telegram part, with the text that it covers."""
    units = part.text.encode("utf-16-le")
    return [
        (e["type"], units[e["offset"] * 2 :][: e["length"] * 2].decode("utf-16-le"))
        for e in part.entities
    ]


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold *both* bold** ~~gone~~ `a<b`", "*bold _both_ bold* ~gone~ `a&lt;b`"),
        ("**two\nlines**", "*two*\n*lines*"),
        ("# Plan\n1. a\n1. b\n   - c", "*Plan*\n\n1. a\n2. b\n    • c"),
        ("> said\n> twice", "> said\n> twice"),
        ("42.", "42. "),
        ("[a & b](https://x.org/?a=1&b=2|3)", "<https://x.org/?a=1&amp;b=2%7C3|a &amp; b>"),
        ("[mail](mailto:a@x.org) [s](slack://open)", "<mailto:a@x.org|mail> <slack://open|s>"),
        ("[report](drafts/report.md) [x](file:///tmp/a)", "`drafts/report.md` `file:///tmp/a`"),
        ("(https://x.org/__init__.py).", "(<https://x.org/__init__.py>)."),
        ("[1]: https://x.org", "[1]: <https://x.org>"),
        ("<!channel> <!subteam^S1> <@U01>", "&lt;!channel&gt; &lt;!subteam^S1&gt; <@U01>"),
        ("[all](!channel) &lt;!here&gt;", "`!channel` &amp;lt;!here&amp;gt;"),
        ("```\n*plain*\n```", "```\n*plain*\n```"),
        ("```привет\nx\n```", "привет\n\n```\nx\n```"),
        ("```nosuchlanguage\nx\n```", "```\nx\n```"),
        ("| a | n |\n|---|--:|\n| 北京 | 10 |", "```\na      n\n----  --\n北京  10\n```"),
        ("| a |\n|---|\n| `x|y` |", "```\n| a |\n|---|\n| `x|y` |\n```"),
    ],
)
def test_slack_translation(markdown, mrkdwn):
    assert [(part.text, part.markdown) for part in for_slack(markdown)] == [(mrkdwn, "")]


def test_a_labelled_fence_goes_native_under_the_same_link_and_ping_rules():
    (part,) = for_slack("**See** [it](a/b_c.md) <!here>\n\n```python\nif a < b: ...\n```")
    assert part.markdown == "**See** `a/b_c.md` &lt;!here&gt;\n\n```python\nif a < b: ...\n```"
    assert part.text == "*See* `a/b_c.md` &lt;!here&gt;\n\n```\nif a &lt; b: ...\n```"
    assert for_slack("```python\n'<!channel>'\n```")[0].markdown == ""


def test_telegram_entities_count_in_utf16():
    (part,) = for_telegram("😀 **b `c`** [l](https://x.org) [r](drafts/r.md) a<b\n\n> q")
    assert part.text == "😀 b c l r (drafts/r.md) a<b\n\nq"
    assert marked(part) == [
        ("bold", "b "),
        ("code", "c"),
        ("text_link", "l"),
        ("code", "drafts/r.md"),
        ("blockquote", "q"),
    ]


def test_a_table_too_wide_for_a_phone_becomes_records():
    (part,) = for_telegram(f"| Name | Note |\n|-|-|\n| a | {'x' * 70} |\n| b | y |")
    assert part.text == f"Name: a\nNote: {'x' * 70}\n\nName: b\nNote: y"


def test_each_piece_of_a_long_fence_is_a_fence_in_its_language():
    code = "\n".join(f"    value_{n} = compute({n}) < {n} * 2" for n in range(300))
    markdown = f"Here:\n\n```python\n{code}\n```"
    pieces = [re.search("```python\n(.*)\n```$", p.markdown, re.S)[1] for p in for_slack(markdown)]
    assert len(pieces) > 1 and "\n".join(pieces) == code
    parts = for_telegram(markdown)
    assert parts[0].text.startswith("Here:\n\n    value_0")
    assert "\n".join(text for part in parts for _, text in marked(part)) == code
    assert {entity["language"] for part in parts for entity in part.entities} == {"python"}


CHARACTERS = [
    *("😀", "👨‍👩‍👧", "👍🏽", "🇩🇪", "e\u0301", "1\ufe0f\u20e3", "&"),
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",  # Scotland's flag.
    "\u1112\u1161\u11ab",  # A Korean syllable, as macOS spells it in a file's name.
    "क्षि",
    "น้ำ",
    "ｶﾞ",
    " \u0301",
]


@pytest.mark.parametrize("character", CHARACTERS)
@pytest.mark.parametrize("render", [for_slack, for_telegram])
def test_no_character_is_cut(render, character):
    texts = [html.unescape(part.text) for part in render("x" + character * 4100)]
    assert "".join(texts) == "x" + character * 4100
    assert {text.replace(character, "") for text in texts} == {"x", ""}


@pytest.mark.parametrize("wrapper", ["{}", "**{}**", "`{}`", "```\n{}\n```", "> {}", "- {}"])
@pytest.mark.parametrize("render", [for_slack, for_telegram])
def test_no_flag_is_cut_wherever_the_row_of_them_begins(render, wrapper):
    for shift in range(4):
        parts = render(wrapper.format("x" * shift + "🇩🇪🇫🇷" * 700))
        flags = [flag for part in parts for flag in re.findall("[🇦-🇿]{1,2}", part.text)]
        assert flags == ["🇩🇪", "🇫🇷"] * 700


def test_a_paragraph_that_is_dense_only_in_places_gains_no_line_breaks():
    markdown = ("word " * 400 + "*a* " * 1000) * 2
    texts = [part.text for part in for_telegram(markdown)]
    assert "".join(texts) == markdown.replace("*", "").strip()
    assert len(texts[0]) > 1000


def test_a_text_of_exactly_the_limit_is_one_message():
    assert [len(for_telegram("x" * size)) for size in (4096, 4097)] == [1, 2]


def test_no_link_is_cut_and_none_is_past_the_hundredth_entity():
    markdown = "".join(f"[link no {n}](https://x.org/{n})" for n in range(400))
    links = [link for part in for_slack(markdown) for link in re.findall("<.*?>", part.text)]
    assert links == [f"<https://x.org/{n}|link no {n}>" for n in range(400)]
    parts = for_telegram(markdown)
    assert [text for part in parts for _, text in marked(part)] == [
        f"link no {n}" for n in range(400)
    ]
    assert max(len(part.entities) for part in parts) == 100


# Words are made of Greek letters, which no syntax gives a meaning to.
WORDS = st.text("αβγδ", min_size=1, max_size=9)
SYNTAX = st.sampled_from(
    [
        *"*_`~<>&[]()|\\!#-",
        *("**", "~~", " ", " ", "\n", "\n", "\n\n", "\r\n", "\t", "    ", "😀", "👩‍💻", "北"),
        *("\n```\n", "\n```python\n", "\n~~~ ", "\n- ", "\n1. ", "\n> ", "\n# ", "\n---\n"),
        *("\n| a | b |\n|---|---|\n| ", " | ", "](https://x.org/a)", "](http://localhost)"),
        *("https://x.org/", "<!channel>", "&lt;!here&gt;", "<@U01>", "@everyone", "> " * 50),
    ]
)
RUNS = st.lists(WORDS | SYNTAX, max_size=12).map("".join)
DOCUMENTS = st.lists(
    st.builds(lambda run, times: run * times, RUNS, st.sampled_from([1, 1, 1, 1, 20, 250])),
    max_size=5,
).map("".join)


def letters(text):
    return re.sub("[^α-δ]", "", text)


def assert_nothing_lost(markdown, shown):
    # A wide table repeats its header, and a link's target may come to stand after its label.
    assert not Counter(letters(markdown)) - Counter(letters(shown))
    if "|" not in markdown and "](" not in markdown:
        assert letters(shown) == letters(markdown)


@settings(max_examples=40)
@given(DOCUMENTS)
def test_telegram_takes_every_part_and_no_text_is_lost(markdown):
    parts = for_telegram(markdown)
    for part in parts:
        check_text(part.text, part.entities)
        assert utf16(part.text) <= utf16(part.plain) <= 4096
    assert bool(parts) == bool(markdown.strip())
    assert_nothing_lost(markdown, "".join(part.text for part in parts))


@settings(max_examples=40)
@given(DOCUMENTS.filter(lambda markdown: not re.search(r"\]\((?!http)", markdown)))
def test_slack_takes_every_part_no_text_is_lost_and_none_pings(markdown):
    parts = for_slack(markdown)  # The filter: a local link's label gives way to its target.
    for part in parts:
        check_message(part.text, [{"type": "markdown", "text": part.markdown}], updating=True)
        assert "<!" not in part.text and not re.search("<!(channel|here)", part.markdown)
        assert part.text.count("```") % 2 == 0
        if part.markdown:
            assert Counter(letters(MarkdownIt().render(part.markdown))) == Counter(
                letters(part.text)
            )
    assert_nothing_lost(markdown, "".join(part.text for part in parts))
