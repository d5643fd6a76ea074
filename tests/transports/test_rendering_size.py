"""A rendered reply is never much longer than what was written, and each part fits a message."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.markdown.splitting import utf16
from enso.transports.slack.render import render as for_slack
from enso.transports.telegram.render import render as for_telegram
from tests.support.bot_api import check_text
from tests.support.reply_shapes import SHAPES, in_terminal, table
from tests.support.slack_api import check_message

# The most is reached by lists nested on one line, whose every level becomes an indented line.
MAX_GROWTH = 16
# Telegram takes 100 formatted runs a message, and a run can be written in three characters.
FEWEST_PER_PART = 150


def assert_in_proportion(markdown):
    slack = for_slack(markdown)
    telegram = for_telegram(markdown)
    for part in slack:
        check_message(part.text, [{"type": "markdown", "text": part.markdown}], updating=True)
    for part in telegram:
        check_text(part.text, part.entities)
        assert utf16(part.plain) <= 4096
    for parts in (slack, telegram):
        assert sum(len(part.text) for part in parts) <= MAX_GROWTH * len(markdown)
        assert len(parts) <= 1 + len(markdown) / FEWEST_PER_PART
    assert len(in_terminal(markdown)) <= MAX_GROWTH * len(markdown)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_awkward_reply_stays_in_proportion(shape):
    assert_in_proportion(SHAPES[shape](5000))


CELLS = st.sampled_from(["", "", "x", "**b**", "北京", "w" * 50, "w" * 3000])
ROWS = st.lists(CELLS, min_size=1, max_size=6)


@settings(max_examples=40)
@given(ROWS, st.sampled_from([1, 30]), st.lists(ROWS, max_size=3), st.sampled_from([1, 100]))
def test_any_table_stays_in_proportion_and_keeps_its_cells(header, wider, rows, longer):
    header = header + ["h"] * wider
    lines = ["|" + "|".join(row) + "|" for row in rows] + ["|x|"] * longer
    markdown = table(header, lines)
    assert_in_proportion(markdown)
    shown = "".join(part.text for part in for_telegram(markdown))
    for letter in "xbwh北":
        assert shown.count(letter) >= markdown.count(letter)


@pytest.mark.parametrize("empty_cells", ["", "|" * 199])
def test_a_sparse_table_shows_only_the_cells_that_are_filled(empty_cells):
    header = [f"c{number}" for number in range(200)]
    markdown = table(header, [f"|r{number}|{empty_cells}" for number in range(200)])
    for parts in (for_slack(markdown), for_telegram(markdown)):
        assert len(parts) <= 3
        shown = "\n".join(part.text for part in parts).replace("*", "")
        assert [line.strip() for line in shown.splitlines() if line] == [
            *(f"c0: r{number}" for number in range(200)),
            *(f"{name}:" for name in header[1:]),
        ]


def test_one_huge_cell_does_not_widen_the_other_rows():
    markdown = table(["a", "b"], [f"|{'x' * 100_000}|y|", *["|1|2|"] * 2000])
    assert sum(len(part.text) for part in for_telegram(markdown)) < 1.2 * len(markdown)


def test_a_huge_heading_is_not_repeated_for_each_row():
    markdown = table(["x" * 5000, "b"], ["|1|2|"] * 500)
    assert "".join(part.text for part in for_telegram(markdown)).count("x") == 5000


def test_a_terminal_prints_a_huge_reply_as_written_at_little_cost():
    markdown = SHAPES["deep-lists"](1_000_000)
    tracemalloc.start()
    try:
        shown = in_terminal(markdown)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
    assert shown.strip() == markdown.strip()
