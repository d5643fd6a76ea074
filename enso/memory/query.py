"""Reading a query: its terms, and the dates it names. No character in it is syntax."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo

from attrs import frozen

from enso.core.times import to_ms
from enso.memory import english, languages
from enso.memory.model import Role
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
_DAYS_BACK = {  # How many days ago each starts, and how many it lasts.
    "today|this morning|this afternoon|this evening": (0, 1),
    "yesterday|last night": (1, 1),
    "this week": (6, 7),
    "last week": (13, 13),
}

Period = tuple[int, int]  # Unix ms, the end exclusive.


@frozen
class Query:
    subject: list[str]  # The terms that say what it is about.
    terms: list[str]  # The subject or, for want of one, whatever words there are.
    date_words: list[str]  # Those of a calendar date, which a message may spell out too.
    periods: list[Period]
    said_by: Role | None
    is_question: bool
    asks_when: bool
    is_one_word: bool
    stems: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str, today: date, zone: tzinfo, spoken: Sequence[str] = ()) -> "Query":
        """`spoken` are the languages of the index, besides English."""
        folded = fold(text)
        stop_words = languages.stop_words(text, spoken)
        every = _distinct_tokens(folded)
        named = _named_date(folded, today)
        of_date = _distinct_tokens(named.text)
        unframed = _without(stop_words, _distinct_tokens(english.FRAME.sub(" ", folded)))
        subject = [term for term in unframed if term not in of_date][:MAX_TERMS]
        date_words = [term for term in unframed if term in of_date]
        if named.is_relative or date_words == ["may"]:  # In a message, these mean something else.
            date_words = []
        return cls(
            subject,
            (subject or unframed or _without(stop_words, every) or every)[:MAX_TERMS],
            date_words,
            [(_ms(first, zone), _ms(end, zone)) for first, end in named.spans],
            _said_by(folded),
            is_question=bool(english.QUESTION.search(folded)),
            asks_when=bool(english.ASKS_WHEN.search(folded)),
            is_one_word=len(text.split()) == 1 and len(every) <= 3,
            stems=languages.stems(text, spoken),
        )

    def forms(self, terms: Iterable[str]) -> list[str]:
        """Return the tokens that count as one of these terms, in an index."""
        forms = []
        for term in terms:
            forms += english.FORMS.get(term, [term])
            forms += self.stems.get(term, [])
        return forms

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


@frozen
class _NamedDate:
    text: str
    spans: list[tuple[date, date]]
    is_relative: bool = False


def _distinct_tokens(text: str) -> list[str]:
    return list(dict.fromkeys(tokens(text, query=True)))


def _without(stop_words: frozenset[str], terms: list[str]) -> list[str]:
    return [term for term in terms if not stop_words.issuperset(term.split(JOIN))]


def _said_by(text: str) -> Role | None:
    if english.I_SAID.search(text):
        return "user"
    if english.YOU_SAID.search(text):
        return "assistant"
    return None


def _named_date(text: str, today: date) -> _NamedDate:
    for pattern in _DATES:
        found = re.search(pattern, text)
        if found:
            spans = _spans(found.groupdict(), today)
            return _NamedDate(found[0] if spans else "", spans)
    for words, (back, length) in _DAYS_BACK.items():
        found = re.search(rf"\b(?:{words})\b", text)
        if found:
            first = today - timedelta(back)
            return _NamedDate(found[0], [(first, first + timedelta(length))], is_relative=True)
    return _NamedDate("", [])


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
