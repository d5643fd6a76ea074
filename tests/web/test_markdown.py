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
    *("javascript:alert(1)", "data:image/png;base64,AA", "//host/x", "https://host/x", "onload="),
]
TAGS = {
    *("p", "br", "hr", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li", "a"),
    *("h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td", "span"),
}


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag in TAGS
        assert {name for name, _ in attrs} <= {"href", "rel", "id", "class", "title", "start"}
        assert dict(attrs).get("href", "https://").startswith("https://")


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_whatever_is_written_renders_inert(text):
    Inspector().feed(render(text))
    Inspector().feed(render(text, lambda link: []))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b>x</b>", "<p>&lt;b&gt;x&lt;/b&gt;</p>"),
        ("[x](javascript:alert(1))", "<p>[x](javascript:alert(1))</p>"),
        ("[report](drafts/report.md)", "<p>report</p>"),
        ("[x](//host/y)", "<p>x</p>"),
        ("![cat](https://host/c.png)", '<a href="https://host/c.png" rel="noreferrer">cat</a>'),
        ("|a|\n|-:|\n|1|", '<td class="align-right">1</td>'),
        ("- [x] done", '<li class="box">☑ done</li>'),
        ("# Top", "<h2>Top</h2>"),
    ],
)
def test_a_message(text, html):
    assert html in render(text)
