from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.web.markdown import render

PIECES = [
    *"[]()<>!|\"'`*_#:& \n\\",
    *(
        "[[",
        "]]",
        "![[",
        "](",
        "- [ ] ",
        "|:-:|",
        "```",
        "word",
        "<script>",
        "<a href=x>",
        "&#106;",
    ),
    *(
        "\n> [!tip]",
        "\n> ",
        "-",
        "^id",
        " ^",
        "[^1]",
        "\n[^1]: ",
        "%%",
        "==",
        "\n\n",
        "\n# ",
        "|9x9",
    ),
    *("javascript:alert(1)", "data:image/png;base64,AA", "//host/x", "https://host/x", "onload="),
]
TAGS = {
    *("p", "br", "hr", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li", "a"),
    *("h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td", "span"),
    *("input", "div", "details", "summary", "mark", "sup", "section"),
}
ATTRIBUTES = {"href", "rel", "id", "class", "title", "start", "type", "checked", "disabled", "open"}


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag in TAGS
        assert {name for name, _ in attrs} <= ATTRIBUTES
        assert dict(attrs).get("href", "https://").startswith(("https://", "#fn"))


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_whatever_is_written_renders_inert(text):
    Inspector().feed(render(text))
    Inspector().feed(render(text, lambda link: []))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b>x</b>", "<p>&lt;b&gt;x&lt;/b&gt;</p>"),
        ("[x](javascript:alert(1))", "<p>[x](javascript:alert(1))</p>"),
        ("[report](drafts/report.md)", "<p>report (<code>drafts/report.md</code>)</p>"),
        ("[x](//host/y)", "<p>x</p>"),
        ("![cat](https://host/c.png)", '<a href="https://host/c.png" rel="noreferrer">cat</a>'),
        ("|a|\n|-:|\n|1|", '<td class="align-right">1</td>'),
        ("- [x] done", 'checked="checked" disabled="disabled" type="checkbox"> done</li>'),
        (
            "See https://host.org/a_b.",
            '"https://host.org/a_b" rel="noreferrer">https://host.org/a_b<',
        ),
        ("# Top", "<h2>Top</h2>"),
    ],
)
def test_a_message(text, html):
    assert html in render(text)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("a\nb", "a<br>\nb"),
        ("## A\n## A\n## A 1", '<h2 id="h-a-1">A</h2>\n<h2 id="h-a-1-1">'),
        ("## A ^b", '<h2 id="h-a"><a id="h-^b"></a>A</h2>'),
        ("A fact. ^Fact-1", '<p id="h-^fact-1">A fact.</p>'),
        ("- a ^b\n- c", '<li id="h-^b">a</li>'),
        ("> a\n\n^b", '<blockquote id="h-^b">'),
        ("x^2", "<p>x^2</p>"),
        ("- [/] half", 'checked="checked" disabled="disabled" type="checkbox"> half'),
        ("> [!BUG]\n> a", '<div class="callout callout-bad">\n<p class="callout-title">Bug</p>'),
        ("> [!faq]- *Why*\n> a", '<summary class="callout-title"><em>Why</em></summary>'),
        ("> [!a]\n> > b", "</blockquote>\n</div>"),
        ("a[^n]\n\n[^n]: b", '<p id="h-[^n]">b <a href="#fnref1"'),
        ("a^[b [[C]]]", '<p>b <span class="broken"'),
        ("a ==*b*== c == d == e", "a <mark><em>b</em></mark> c == d == e"),
        ("a %%b%% c `%%d%%` 5%%", "a  c <code>%%d%%</code> 5%%"),
        ("a\n%%\nb\n\nc\n%%\nd", "<p>a</p>\n<p>d</p>"),
        ("![A cat|100](https://host/c.png)", ">A cat</a>"),
    ],
)
def test_a_note(text, html):
    assert html in render(text, lambda link: [])
