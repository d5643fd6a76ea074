"""Replies of any size in shapes that strain a renderer, and the renderers to give them to."""

import io
import math

from rich.console import Console

from enso.cli.replies import print_reply
from enso.transports.slack import render as slack
from enso.transports.telegram import render as telegram

ORDINARY = """\
## The plan

The **first** step is in `deploy.py`, as [the guide](https://example.org/guide) explains. It takes
about ten minutes, and nothing else has to stop while it runs.

- Check the backup.
- Tell the people who are on call.

```python
print(total(orders))
```

"""


def in_terminal(markdown, width=80):
    screen = io.StringIO()
    print_reply(Console(file=screen, width=width, force_terminal=False), markdown)
    return screen.getvalue()


RENDERERS = {
    "slack": lambda markdown: [part.text for part in slack.render(markdown)],
    "telegram": lambda markdown: [part.text for part in telegram.render(markdown)],
    "terminal": lambda markdown: [in_terminal(markdown)],
}


def repeated(unit, before="", after=""):
    return lambda size: before + unit * (size // len(unit)) + after


def table(header, rows):
    return "\n".join(["|" + "|".join(header) + "|", "|-" * len(header) + "|", *rows])


def sparse_table(size):
    """As many rows as columns, with one cell in each row."""
    side = size // 12
    return table([f"c{number}" for number in range(side)], ["|x|"] * side)


def one_huge_cell(size):
    return table(["a", "b"], [f"|{'x' * (size // 2)}|y|"] + ["|1|2|"] * (size // 12))


def one_huge_heading(size):
    return table(["x" * (size // 2), "b"], ["|1|2|"] * (size // 12))


def backtick_runs(size):
    return "".join("a" + "`" * length for length in range(1, math.isqrt(2 * size)))


SHAPES = {
    "ordinary": repeated(ORDINARY),
    "sparse-table": sparse_table,
    "one-huge-cell": one_huge_cell,
    "one-huge-heading": one_huge_heading,
    "many-tables": repeated("|a|b|\n|-|-|\n|1|2|\n\n"),
    "one-letter-lines": repeated("a\n"),
    "one-letter-paragraphs": repeated("a\n\n"),
    "one-letter-items": repeated("- a\n"),
    "bold-lines": repeated("a\n", "**", "a**"),
    "code-lines": repeated("a\n", "```python\n", "```"),
    "one-word": repeated("x"),
    "words": repeated("word "),
    "spaces": repeated(" ", "a", "b"),
    "flags": repeated("🇩🇪"),
    "combining-marks": repeated("\u0301", "e"),
    "styled-words": repeated("*a* "),
    "styled-chinese": repeated("**提醒：**明天"),
    "nested-emphasis": lambda size: "*a " * (size // 6) + "a* " * (size // 6),
    "unclosed-emphasis": repeated("*a _b "),
    "underscores": repeated("__a"),
    "backslashes": repeated("\\*"),
    "ampersands": repeated("&"),
    "backtick-runs": backtick_runs,
    "open-brackets": repeated("["),
    "unclosed-links": repeated("[a](b ("),
    "links": repeated("[a](https://example.org)"),
    "addresses": repeated("http://a)"),
    "broken-quotes": repeated("> # a\nb\n"),
    "deep-quotes": repeated("> " * 30 + "a\n"),
    "deep-lists": repeated("1. " * 15 + "a\n"),
}
