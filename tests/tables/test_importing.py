"""Importing what banks and spreadsheets save, and printing CSV for them."""

import csv
import io
import re
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.tables import cells, columns, sheet
from tests.chat.test_background import running, variables
from tests.chat.test_control import WAIT
from tests.chat.test_turns import say

COFFEE = ("2026-05-02", "Café Müller", "00123", -3.5)
RENT = ("2026-05-13", "Smith, Jones; Co", "40071", -1234.56)
CLEAN = """\
Date,Payee,Reference,Amount
2026-05-02,Café Müller,00123,-3.50
2026-05-13,"Smith, Jones; Co",40071,-1234.56
"""
GERMAN = """\
Umsätze, Girokonto;;;
Konto;DE89370400440532013000;;
;;;
Date;Payee;Reference;Amount
02.05.2026;Café Müller;00123;-3,50 €
13.05.2026;"Smith, Jones; Co";40071;-1.234,56 €
;;;
Summe;;;-1.238,06 €
"""
AMERICAN = """\
Date\tPayee\tReference\tAmount\t
5/2/26\tCafé Müller\t="00123"\t($3.50)\t
5/13/26\tSmith, Jones; Co\t40071\t-$1,234.56\t

Exported by the bank
"""


def rows_of(data, decimal="", dates="", text=(), header=None):
    data = data.encode() if isinstance(data, str) else data
    found = sheet.read(sheet.decoded(data, "")[0], "", header, None)
    typed = columns.typed(found, {}, set(text), decimal, dates)
    return list(zip(*(each.values for each in typed), strict=True))


def column(*written, **options):
    text = "".join(f"x;{each}\n" for each in ("value", *written))
    return [value for _, value in rows_of(text, **options)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        f"sep=,\n{CLEAN}",
        GERMAN.replace("\n", "\r\n").encode("cp1252"),
        AMERICAN.encode("utf-16"),
    ],
    ids=["clean", "bom", "sep", "german", "american"],
)
def test_a_file_as_people_save_it_gives_the_same_rows(data):
    assert rows_of(data) == [COFFEE, RENT]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Crème à Genève", "cp1252"), ("£5 Peña", "cp1252"), ("Fusa 👩‍🔬 ✅", "utf-8")],
)
def test_a_few_odd_letters_do_not_make_it_another_encoding(name, encoding):
    assert rows_of(f"Payee;Amount\n{name};3\n".encode(encoding)) == [(name, 3)]


@pytest.mark.parametrize(
    "written",
    [
        ["01067", "10115"],
        ["DE89 3704 0044 0532 0130 00"],
        ["4111111111111111", "12"],
        ["+4917012345678"],
        ["12", "14", "12a"],
        ["40-47-84"],
    ],
)
def test_codes_stay_text(written):
    assert column(*written) == written


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        (["1.234", "5,50", "n/a", ""], {}, [1234, 5.5, None, None]),
        (["1'234.50", "12.00-", "1,23,456.7"], {}, [1234.5, -12, 123456.7]),
        (["1.234"], {"decimal": "."}, [1.234]),
        (["01/02/2026"], {"dates": "mdy"}, ["2026-01-02"]),
        (["01/02/2026", "13/02/2026"], {}, ["2026-02-01", "2026-02-13"]),
        (["May 3, 2026 2:05 PM", "4-Jun-26"], {}, ["2026-05-03T14:05:00", "2026-06-04"]),
        (["1.5", "2.5", "soon"], {"text": ["value"]}, ["1.5", "2.5", "soon"]),
    ],
)
def test_numbers_and_dates(written, options, expected):
    assert column(*written, **options) == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["1.234"], "Column value has “1.234” at line 2, which could be .*--decimal"),
        (["01/02/2026"], "Column value .*2026-02-01 or 2026-01-02.*--dates"),
        (["13/02/2026", "02/13/2026"], "line 3, which does not fit --dates"),
        (["1.5", "2,5"], "line 3, which does not fit --decimal"),
        (["1.5", "2.5", "about 3"], "line 4, which is not a number.*--text value"),
        (["13.05.2026", "14.05.2026", "31.02.2026"], "line 4, which is not a date"),
        (["5 €", "$6"], "whose unit is not"),
        (["a", "b", "c;d"], "Line 4 has 3 cells"),
        (["a", '"b', "c"], "Line 3 cannot be read"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(written, message):
    with pytest.raises(EnsoError, match=message):
        column(*written)


def test_a_first_row_is_not_taken_for_a_missing_header():
    text = CLEAN.partition("\n")[2]
    with pytest.raises(EnsoError, match="--header 0"):
        rows_of(text)
    assert rows_of(text, header=0) == [COFFEE, RENT]


def test_a_summary_as_wide_as_the_table_is_left_out_but_rows_above_a_gap_are_not():
    summary = "Konto;Giro\nSaldo;12,50\n\nDatum;Betrag\n13.05.2026;1,50\n"
    assert rows_of(summary) == [("2026-05-13", 1.5)]
    guests = "Name;Age\nAl;3\n\nBob;n/a\nCy;5\n"
    assert rows_of(guests) == [("Al", 3), ("Bob", None), ("Cy", 5)]


@given(st.integers(-(10**11), 10**11), st.dates(date(1970, 1, 1), date(2060, 1, 1)))
def test_any_amount_and_day_as_a_german_bank_writes_them(cents, day):
    amount = f"{cents / 100:,.2f}".translate(str.maketrans(".,", ",."))
    assert rows_of(f"Tag;Betrag\n{day:%d.%m.%Y};{amount}\n") == [(str(day), cents / 100)]


@given(st.text("=+-@'01.ae ", max_size=5))
def test_guarded_text_is_no_formula_or_number_and_reads_back(text):
    cell = cells.guarded(text)
    assert not cell.lstrip().startswith(tuple("=+-@")) and not cells.is_number(cell)
    assert cells.unguarded(cell) == text


async def test_importing_again_adds_only_what_is_new(enso, tmp_path):
    file = tmp_path / "bank.csv"
    heading, coffee, rent = CLEAN.splitlines(keepends=True)

    async def added(*lines):
        file.write_text("".join(lines))
        return (await enso.call("tables.import", file=str(file), name="bank"))["added"]

    async with enso.offline():
        assert await added(heading, coffee, coffee) == 2
        assert await added(heading, coffee, coffee) == 0
        await enso.call("tables.exec", sql="ALTER TABLE bank ADD COLUMN category DEFAULT 'food'")
        assert await added(heading, coffee, coffee, coffee, rent) == 2
        assert await added(heading, rent) == 0  # Alone, its reference would pass for a number.
        assert await added(GERMAN) == 0
        with pytest.raises(EnsoError, match="but the table keeps numbers"):
            await added(heading, rent.replace("13", "14"), rent.replace("-1234.56", "soon"))
        with pytest.raises(EnsoError, match="has no column betrag"):
            await added("Betrag\n1\n")
        (table,) = await enso.call("tables.list")
    assert table["description"] == "Imported from bank.csv"
    assert enso.sql("SELECT date, payee, reference, amount FROM bank") == [*[COFFEE] * 3, RENT]


async def test_a_column_that_was_kept_as_text_stays_so(enso, tmp_path):
    file = tmp_path / "banks.csv"
    file.write_text("Bank,Sort\nBarclays,20-11-12\n")
    async with enso.offline():
        await enso.call("tables.import", file=str(file), name="banks", text=["Sort"])
        await enso.call("tables.import", file=str(file), name="banks")
    assert enso.sql("SELECT * FROM banks") == [("Barclays", "20-11-12")]


async def test_a_refused_row_or_name_leaves_nothing(enso, tmp_path):
    file = tmp_path / "numbers.csv"
    file.write_text("n\n" + "".join(f"{n}\n" for n in range(10_001)))
    async with enso.offline():
        await enso.call("tables.exec", sql="CREATE TABLE few (n INTEGER CHECK (n < 10000))")
        for name, message in (("few", "CHECK"), ("_enso_turns", "Enso's own")):
            with pytest.raises(EnsoError, match=message):
                await enso.call("tables.import", file=str(file), name=name)
    assert enso.sql("SELECT count(*) FROM few") == [(0,)]


async def test_an_agents_import_can_be_undone(enso):
    file = enso.home.workspace("default") / "bank.csv"
    file.write_text(CLEAN)
    async with enso.running():
        await say(enso, WAIT)
        agent = variables(await running(enso, WAIT))
        await enso.call("tables.import", caller=agent, file=str(file), name="bank")
        await enso.ask("/stop")
        ((deed,),) = enso.sql("SELECT id FROM _enso_deeds")
        await enso.call("undo.put_back", id=deed)
        assert await enso.call("tables.list", all=True) == []


@pytest.mark.slow
def test_an_agent_imports_only_what_it_may_read(enso):
    (enso.user_home / "private.csv").write_text(CLEAN)
    (enso.home.workspace("default") / "link.csv").symlink_to(enso.user_home / "private.csv")
    assert "Enso did not do that" in enso.cli("chat", "RUN: enso table import link.csv bank").stdout
    assert enso.json("table", "list", "--all") == []


@pytest.mark.slow
def test_csv_keeps_text_as_text_and_can_be_imported(enso):
    values = "('=1+1', '007', -3.5, '2026-05-13'), (char(1) || '@x', 'Köln', NULL, NULL)"
    enso.cli("table", "exec", f"CREATE TABLE t (a, b, c, d); INSERT INTO t VALUES {values}")
    printed = enso.cli("table", "query", "SELECT * FROM t", "--csv").stdout
    assert list(csv.reader(io.StringIO(printed.removeprefix("\ufeff")))) == [
        ["a", "b", "c", "d"],
        ["'=1+1", "'007", "-3.5", "2026-05-13"],
        ["'@x", "Köln", "", ""],
    ]
    assert rows_of(printed) == [("=1+1", "007", -3.5, "2026-05-13"), ("@x", "Köln", None, None)]


@pytest.mark.slow
def test_every_example_of_the_skill_runs_as_the_agent(enso):
    skill = (enso.home.root / "skills/enso-tables/SKILL.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", skill, re.DOTALL))
    (enso.home.workspace("default") / "examples.sh").write_text(script)
    assert "Added 1 row to readings" in enso.cli("chat", "RUN: sh -e examples.sh").stdout
    assert enso.sql("SELECT * FROM readings") == [("2026-03-08", 79.5)]
