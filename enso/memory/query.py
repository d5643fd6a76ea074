"""Reading a query: its terms, and the dates it names. No character in it is syntax."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo

from attrs import frozen

from enso.core.times import to_ms
from enso.memory import english
from enso.memory.words import JOIN, fold, tokens

MAX_TERMS = 32
YEARS_BACK = 10  # How far a date without a year reaches.
DAY = 86_400_000

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in english.MONTHS)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>(?:19|20)\d\d)"
_DATES = (  # The more exact first.
    rf"\b{_YEAR}[-/年](?P<month>\d\d?)(?:[-/月](?P<day>\d\d?))?(?!\d)",
    rf"\b{_DAY} (?:of )?(?P<month>{_MONTH})\b(?:,? ?{_YEAR})?",
    rf"\b(?P<month>{_MONTH})\.? {_DAY}\b(?:,? ?{_YEAR})?",
    rf"\b(?P<month>{_MONTH}),? (?:of )?{_YEAR}\b",
    rf"\b(?:in|during|of|last) (?P<month>{_MONTH})\b",
    rf"\b(?:in|during|of) {_YEAR}\b",
)
_DAYS_BACK = {"today": (0, 1), "yesterday": (1, 1), "last week": (13, 13)}  # Start, and length.

Period = tuple[int, int]  # Unix ms, the end exclusive.


@frozen
class Query:
    terms: list[str]
    periods: list[Period]
    asks_when: bool
    is_one_word: bool

    @classmethod
    def parse(cls, text: str, today: date, zone: tzinfo) -> "Query":
        every = list(dict.fromkeys(tokens(text, query=True)))
        telling = [term for term in every if not english.STOP_WORDS.issuperset(term.split(JOIN))]
        folded = fold(text)
        periods = [(_ms(first, zone), _ms(end, zone)) for first, end in _dates(folded, today)]
        return cls(
            (telling or every)[:MAX_TERMS],
            periods,
            asks_when=bool(english.ASKS_WHEN.search(folded)),
            is_one_word=len(text.split()) == 1 and len(every) <= 3,
        )

    def closeness(self, at: int) -> float:
        """Score an instant: 1 inside a date that the query names, and less around it.

        The days around count because people often tell of things afterwards.
        """
        if any(start <= at < end for start, end in self.periods):
            return 1
        if any(start <= at < end for start, end in self.near):
            return 0.6
        return 0

    @property
    def near(self) -> list[Period]:
        return [(start - 2 * DAY, end + 7 * DAY) for start, end in self.periods]


def _dates(text: str, today: date) -> list[tuple[date, date]]:
    for pattern in _DATES:
        found = re.search(pattern, text)
        if found:
            return _spans(found.groupdict(), today)
    for words, (back, length) in _DAYS_BACK.items():
        if re.search(rf"\b{words}\b", text):
            return [(today - timedelta(back), today - timedelta(back - length))]
    return []


def _spans(parts: dict[str, str | None], today: date) -> list[tuple[date, date]]:
    year = parts.get("year")
    month = _month_number(parts.get("month"))
    day = parts.get("day")
    spans = []
    for each in [int(year)] if year else range(today.year - YEARS_BACK, today.year + 1):
        with suppress(ValueError):  # 31 February is only words.
            first = date(each, month or 1, int(day or 1))
            after = (first + timedelta(31 if month else 366)).replace(day=1)
            spans.append((first, first + timedelta(1) if day else after))
    return spans


def _month_number(text: str | None) -> int | None:
    if text is None or text.isdecimal():
        return int(text) if text else None
    return [name[:3] for name in english.MONTHS].index(text[:3]) + 1


def _ms(day: date, zone: tzinfo) -> int:
    return to_ms(datetime.combine(day, time(), zone))
