"""What the agent wrote arrives with no character eaten or added, on every display."""

import html
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from enso.cli.replies import print_reply
from enso.markdown.parse import parse
from enso.transports.slack.render import render as for_slack
from enso.transports.telegram.render import render as for_telegram
from tests.support.reply_shapes import in_terminal

COMMONMARK = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])

NOT_MARKUP = [
    # Sums.
    "5*6*7 = 210",
    "5 * 6 * 7",
    "2**3**2 and x**2 + y**2",
    "(a+b)*(c+d)*(e+f)",
    "(a+b)**2 - (a-b)**2",
    "长*宽*高",
    "__len__*5**x",
    "~5 min or ~10 min",
    # Names and code.
    "pkg/__init__.py",
    "__init__ calls __post_init__",
    'if __name__ == "__main__":',
    "obj.__dict__ and _private_.py",
    "snake_case_name",
    "f(*args, **kwargs) and g(*args,**kwargs)",
    "count(*) and max(*), a.*, b.*",
    "/* comment */ and /** doc **/",
    'use "*" or "*"',
    "handlers[name](event) and rows[0](x)",
    "List<String> and <div>text</div> and <std::vector>",
    "Ann <ann@example.org>",
    "&amp; &lt;b&gt; &copy; &#35; AT&T",
    "write to me@here.com about __this__",
    # Paths and patterns.
    r"C:\Users\alex\.config",
    r"C:\Users\alex\_private\[old]\#1",
    r"\\server\share\$Recycle.Bin",
    r"C:\logs\*.txt and D:\*",
    r"^\d+\.\d+\s\(\w*\)\*$",
    r"\(x\) and \[y\] and \$HOME",
    r"¯\_(ツ)_/¯",
    "make \\\n  install",
    "*.py,*.js and src/*/lib/*",
    "**/*.py and **/node_modules/** and src/**/test/**",
    ".*foo.* and *draft*.txt",
    # Masks.
    "a***@x.org, b***@y.org, ****1234 and ***-**-1234",
    "张**、李**、王**",
    # Lines that only look like blocks.
    "* * * * *",
    "* * * * * backup.sh",
    ">= 5",
    ">10% of them",
    ">>> print(1)",
    "Answer:\n\n#\n\n*\n\n>= 2",
    "x\n=\ny",
    "~~~ Menu ~~~\nSoup",
    "server:\n  port: 80\n  hosts: all",
    "- removed\n+ added",
    "1. Ann\n1. Bo\n3. Cy",
    "2024. A good year\n2024. Or not",
    "[1]: a source",
]


def as_slack_reads(markdown):
    """The characters that a CommonMark reader shows, with lists numbered as it numbers them."""
    shown, counters = [], []
    for token in COMMONMARK.parse(markdown):
        if token.type.endswith("list_open"):
            counters.append(token.attrs.get("start", 1) if token.tag == "ol" else None)
        elif token.type.endswith("list_close"):
            counters.pop()
        elif token.type == "list_item_open" and counters[-1] is None:
            shown.append("•")
        elif token.type == "list_item_open":
            shown.append(f"{counters[-1]}{token.markup}")
            counters[-1] += 1
        elif token.type == "inline":
            shown += [child.content for child in token.children]
        else:
            shown.append(token.content)
    return "".join(shown)


def ink(text):
    return "".join(text.split())


def styled(markdown):
    spans = [span for block in parse(markdown, 60) for span in block.spans]
    return [(span.text, *sorted(span.styles)) for span in spans if span.styles]


@pytest.mark.parametrize("text", NOT_MARKUP)
def test_text_that_is_not_markup_arrives_as_written(text):
    [telegram] = for_telegram(text)
    assert (telegram.text, telegram.entities) == (text, [])
    assert in_terminal(text) == text + "\n\n"
    [slack] = for_slack(text)
    assert html.unescape(re.sub(r"<mailto:.*?\|(.*?)>", r"\1", slack.text)) == text
    if slack.markdown:
        assert ink(as_slack_reads(slack.markdown)) == ink(text)


@pytest.mark.parametrize(
    ("markdown", "shown", "styles"),
    [
        ("**提醒：**明天带伞", "提醒：明天带伞", [("提醒：", "bold")]),
        ("含**「重点」**内容", "含「重点」内容", [("「重点」", "bold")]),
        ("**마크다운(Markdown)**의", "마크다운(Markdown)의", [("마크다운(Markdown)", "bold")]),
        ("~~旧：~~新", "旧：新", [("旧：", "strike")]),
        ("**Note:**text **B**old", "Note:text Bold", [("Note:", "bold"), ("B", "bold")]),
        ("**.env** **/help**", ".env /help", [(".env", "bold"), ("/help", "bold")]),
        ("**yes**/**no**", "yes/no", [("yes", "bold"), ("no", "bold")]),
        ("**5*6*7** is *big*.", "5*6*7 is big.", [("5*6*7", "bold"), ("big", "italic")]),
        ("**__init__.py**", "__init__.py", [("__init__.py", "bold")]),
        ("**C:\\temp\\**", "C:\\temp\\", [("C:\\temp\\", "bold")]),
        ("(_so_), __so so__", "(so), so so", [("so", "italic"), ("so so", "bold")]),
        ("***both***", "both", [("both", "bold", "italic")]),
        (r"\*a\* b\_c \$5", "*a* b_c $5", []),
        ("\\# a\n1\\. b", "# a\n1. b", []),
        ("Done![it](https://x.org)", "Done!it", []),
        ("[it](https://x.org/a_(b))", "it", []),
        ("**https://x.org**에서", "https://x.org에서", [("https://x.org", "bold")]),
        (r"[it](C:\a\.b)", r"it (C:\a\.b)", []),
        ("```src/a.py\nx\n```", "src/a.py\n\nx", []),
        ("```notes.txt\nx\n```", "notes.txt\n\nx", []),
        ("\ufeff# Plan\r\n\r\na  \r\nb", "Plan\n\na\nb", []),
        ("| a |\n|-|\n| ~~9~~ 7 |", "a\n-------\n~~9~~ 7", []),
        ("| a |\n|-|\n| x | ✅ |", "| a |\n|-|\n| x | ✅ |", []),
        ("| a |\n|-|\n| x\\|y |\nAfter.", "a\n---\nx|y\n\nAfter.", []),
    ],
)
def test_markup_goes_and_nothing_else_does(markdown, shown, styles):
    assert [part.text for part in for_telegram(markdown)] == [shown]
    assert styled(markdown) == styles


@pytest.mark.parametrize(
    ("markdown", "text", "native"),
    [
        ("pkg/__init__.py", "pkg/__init__.py", r"pkg/\_\_init\_\_.py"),
        ("5*6*7 = 210", "5*6*7 = 210", r"5\*6\*7 = 210"),
        (r"\*a\*", "*a*", r"\*a\*"),
        ("**提醒：**明天带伞", "提醒：明天带伞", "**提醒**：明天带伞"),
        ("用`ls`看", "用ls看", "用`ls`看"),
        ("``a`b``", "a`b", "`` a`b ``"),
        (">= 5", "&gt;= 5", "&gt;= 5"),
        ("7. 2*3*4\n1. b\n1. c", "7. 2*3*4\n1. b\n1. c", "7. 2\\*3\\*4\n\n1\\. b\n\n1. c"),
        ("````\n```\n````", "```\n``\u200b`\n```", "````\n```\n````"),
        ("a_b_c, ~5 or ~10 and *one*", "a_b_c, ~5 or ~10 and _one_", ""),
    ],
)
def test_slack_gets_native_markdown_where_mrkdwn_would_change_the_text(markdown, text, native):
    assert [(part.text, part.markdown) for part in for_slack(markdown)] == [(text, native)]


def test_the_terminal_keeps_long_words_cells_tabs_and_targets():
    address = "https://example.org/" + "a" * 90
    reply = f"See {address}\n\n[it](drafts/r.md)\n\n|a|b|\n|-|-|\n|{'x' * 90}|y|\n\n"
    reply += "```make\nall:\n\techo [bold]:smile:\n```"
    assert in_terminal(reply, 40) == (
        f"See {address}\n\nit (drafts/r.md)\n\na: {'x' * 90}\nb: y\n\n"
        "all:\n\techo [bold]:smile:\n\n"
    )


def test_the_terminal_wraps_between_words_and_shows_styles():
    lines = in_terminal("> - one two three four", 14).splitlines()
    assert [line.rstrip() for line in lines] == ["▌ • one two", "▌   three four", ""]
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, color_system="standard", width=40)
    print_reply(console, "**提醒：**明天\n\n```python\npass\n```")
    assert re.fullmatch(
        "\x1b\\[1m提醒：\x1b\\[0m明天\n\n\x1b\\[[\\d;]+mpass\x1b\\[0m\n\n", screen.getvalue()
    )


PIECES = st.sampled_from(
    [
        *'ab1中。：*_`~\\[]()<>&#|!=+-.:/"',
        *("**", "**", "__", "~~", " ", " ", " ", "\n", "\n\n", "word", "&amp;", "😀", "    "),
        *("\n- ", "\n1. ", "\n7. ", "\n   - ", "\n> ", "\n# ", "\n```\n", "[a](https://x.org)"),
    ]
)
SOUP = st.lists(PIECES, max_size=30).map("".join)
SYNTAX = re.compile(r"[\s*_`~\\\[\]()<>#|!+\-•—▌.:\d]")


@settings(max_examples=300)
@given(SOUP.filter(lambda text: "|" not in text and "](" not in text and "```" not in text))
def test_only_characters_that_can_be_syntax_ever_change(markdown):
    expected = SYNTAX.sub("", markdown)
    assert SYNTAX.sub("", "".join(part.text for part in for_telegram(markdown))) == expected
    assert SYNTAX.sub("", in_terminal(markdown, 20)) == expected


@settings(max_examples=300)
@given(SOUP.filter(lambda text: not re.search(r"\]\((?!https://x.org\))", text)))
def test_native_markdown_reads_as_the_same_characters_that_telegram_shows(markdown):
    markdown = "```python\nx\n```\n\n" + markdown
    [slack] = for_slack(markdown)
    [telegram] = for_telegram(markdown)
    # A strike that cannot be drawn keeps its tildes.
    shown = ink(as_slack_reads(slack.markdown))
    assert shown.replace("~", "") == ink(telegram.text).replace("~", "")
    assert shown.count("~") >= telegram.text.count("~")


OPERANDS = st.sampled_from(["5", "60", "x", "rate", "(a+b)", "v[0]", "__len__", "a_b", "é"])
OPERATORS = st.sampled_from(["*", "**", " * ", " ** ", "+", "/", ".", ", "])
FOLDERS = st.sampled_from(["Users", ".config", "_build", "__pycache__", "$x", "[1]", "*", "a b"])
SUMS = st.builds(
    lambda first, rest: first + "".join(map("".join, rest)),
    OPERANDS,
    st.lists(st.tuples(OPERATORS, OPERANDS), max_size=6),
)
PATHS = st.lists(FOLDERS, min_size=1, max_size=6).map(lambda names: "\\".join(["C:", *names]))


@settings(max_examples=300)
@given(SUMS | PATHS)
def test_any_sum_or_windows_path_arrives_as_written(text):
    assert [part.text for part in for_telegram(f"It is {text} now")] == [f"It is {text} now"]
