"""Telling whether two failures are the same one."""

import re

# A number from 400 to 599 is an HTTP status if the words before or after it say so.
_HTTP_STATUS = re.compile(
    r"""(?ix) \b(?:https?(?:/[\d.]+)?|status(?:.?code)?|error|code|returned|answered|got|with)
              \W{1,4} ([45]\d\d) (?![\w]|[.,:-]\d)
       | (?:^|[(:]\ ?) ([45]\d\d) (?=[):]|\.?$|\ [{"]|\ (?-i:[A-Z][a-z]))"""
)
_EXIT_STATUS = re.compile(r"(?i)\bexit(?:ed with)? (?:status |code )?(\d{1,3})\b")
_ID = re.compile(
    r"""(?ix) \b(?:request|req|trace|correlation|session|ray)[ _-]?id\W{1,4}[\w-]+
       | \b(?:req|msg|resp)_[\w-]+"""
)
_CALENDAR = re.compile(
    r"""(?x) \b(?:Mon|Tue|Tues|Wed|Wednes|Thu|Thurs|Fri|Sat|Satur|Sun)(?:day)?\b
       | \b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*(?=\ \d)
       | (?<=\d)\ ?[AaPp][Mm]\b"""
)
_WORD = re.compile(r"[\w-]+")


def fingerprint(error: str) -> str:
    """An error without what differs from one time to the next: ids, counters and times.

    Of all its numbers, only HTTP and exit statuses say what went wrong.
    """
    text = _ID.sub(" ", error)
    statuses = {before or after for before, after in _HTTP_STATUS.findall(text)}
    statuses.update(_EXIT_STATUS.findall(text))
    # Where a long message was cut, the last word depends on how long its ids were.
    text = re.sub(r"\S*…", " ", _CALENDAR.sub(" ", text))
    words = [word for word in _WORD.findall(text) if not re.search(r"\d", word)]
    return " ".join([*sorted(statuses), *words])
