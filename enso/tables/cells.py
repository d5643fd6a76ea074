"""What one cell of a spreadsheet may mean. Each reading comes with the convention."""

import re
from contextlib import suppress
from datetime import datetime

Number = int | float

LONG_ID = 12  # Digits, from which a whole number is taken for an id.
EXACT_DIGITS = 15  # What a float can hold.
MAX_LENGTH = 60  # No number or date is longer.
_UNIT = (
    r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩₺₪%]|EUR|USD|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|CZK|INR|kr\.?|zł|Kč)"
)
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_UNIT})? ?(?P<inner>[-+(])?"
    rf"(?P<digits>[0-9.,' ]*[0-9])(?P<power>[eE][-+][0-9]{{1,2}})?(?P<trailing>-)?"
    rf" ?(?P<after>{_UNIT})?(?P<close>\))?"
)
_PLAIN = str.maketrans("\u202f\u2009\u2019\u2212\u2013", "  '--")
_PLAIN |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # Full-width characters.
# By the decimal mark. India puts two digits in each group but the last.
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other}' ])"
        rf"(?:(?:[0-9]{{3}}(?P=group))*|(?:[0-9]{{2}},)+)[0-9]{{3}})(?:[{mark}](?P<part>[0-9]+))?"
    )
    for mark, other in (".,", ",.")
}
_CODE = re.compile(rf"0[0-9]+|\+[0-9 ]{{8,}}|[0-9]{{{LONG_ID},}}")

_MONTHS = [
    *("january januar", "february februar", "march märz mrz", "april", "may mai", "june juni"),
    *("july juli", "august", "september", "october oktober", "november", "december dezember"),
]
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>[0-9]{1,4}|[a-zä]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/ ]|\. ?)"
    r"(?P<b>[0-9]{1,2}|[a-zä]{3,9})(?:st|nd|rd|th)?(?:[-/ ]|[.,] ?)(?P<c>[0-9]{4}|[0-9]{1,2})"
    r"(?:(?:t|,? )(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+][0-9]{2}:?[0-9]{2})?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")
_NOT_TEXT = re.compile(
    r"\s*([=+\-@\uff1d\uff0b\uff0d\uff20].*|[\d\s.,:/%$€£()eE+-]*\d[\s%€).]*|true|false)",
    re.I | re.S,
)


def is_code(cell: str) -> bool:
    """Whether it is digits that would lose something as a number, as a postcode or a long id."""
    return bool(_CODE.fullmatch(cell))


def unit_of(cell: str) -> str:
    """The currency or percent sign of a number, if it has one."""
    found = _AMOUNT.fullmatch(cell.translate(_PLAIN))
    return (found["before"] or found["after"] or "") if found else ""


def as_number(cell: str) -> dict[str, Number]:
    """Its value by each decimal mark with which it is a number."""
    found = _AMOUNT.fullmatch(cell.translate(_PLAIN)) if len(cell) <= MAX_LENGTH else None
    if found is None or is_code(cell):
        return {}
    signs = [each for each in found.group("open", "sign", "inner", "trailing") if each]
    if len(signs) > 1 or ("(" in signs) != bool(found["close"]):
        return {}
    sign = -1 if signs and signs != ["+"] else 1
    readings: dict[str, Number] = {}
    for mark, pattern in _DIGITS.items():
        parts = pattern.fullmatch(found["digits"])
        if parts is None:
            continue
        whole = re.sub(r"\D", "", parts["whole"])
        if len(whole) > EXACT_DIGITS:
            continue
        if parts["part"] or found["power"]:
            readings[mark] = sign * float(f"{whole}.{parts['part'] or 0}{found['power'] or ''}")
        else:
            readings[mark] = sign * int(whole)
    return readings


def as_date(cell: str) -> dict[str, str]:
    """It in ISO 8601 by each order, of dmy, mdy and ymd, in which it is a date."""
    found = _DATE.fullmatch(cell.translate(_PLAIN).lower()) if len(cell) <= MAX_LENGTH else None
    if found is None:
        return {}
    readings = {}
    for order in ("dmy", "mdy", "ymd"):
        parts = dict(zip(order, found.group("a", "b", "c"), strict=True))
        with suppress(ValueError):
            readings[order] = _iso(parts["y"], parts["m"], parts["d"], found)
    is_numeric = "".join(found.group("a", "b")).isdigit()
    if is_numeric and found["mark"] == " ":  # As a telephone number is written.
        return {}
    if readings and (len(found["a"]) == 4 or not is_numeric):  # It reads the same everywhere.
        return dict.fromkeys(("dmy", "mdy", "ymd"), next(iter(readings.values())))
    return readings


def usual_orders(cell: str) -> set[str]:
    """The orders in which people write a date with these marks."""
    if re.match(r"[0-9]{1,2}\.", cell):
        return {"dmy"}
    if re.match(r"[0-9]{1,2}/", cell):
        return {"dmy", "mdy"}
    return {"dmy", "mdy", "ymd"}


def _iso(year: str, month: str, day: str, time: re.Match[str]) -> str:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError
    if len(year) == 2:
        year = f"{19 if int(year) >= 69 else 20}{year}"
    if not month.isdigit():
        names = (each.split() for each in _MONTHS)
        month = str([any(x.startswith(month) for x in each) for each in names].index(True) + 1)
    day_only = datetime(int(year), int(month), int(day)).date().isoformat()
    if time["hour"] is None:
        return day_only
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    zone = "Z" if time["zone"] in ("z", "utc") else time["zone"] or ""
    return datetime.fromisoformat(f"{day_only}T{hour:02}{time['rest']}{zone}").isoformat()


def is_number(cell: str) -> bool:
    return bool(as_number(cell))


def is_date(cell: str) -> bool:
    return bool(as_date(cell))


def guarded(text: str) -> str:
    """Text with an apostrophe before whatever a spreadsheet would run, or make a number of."""
    if _NOT_TEXT.fullmatch(text.lstrip("'")) and not _ISO.fullmatch(text):
        return f"'{text}"
    return text


def unguarded(cell: str) -> str:
    """The text of a cell that `guarded` has written, or that a bank has written as ="0123"."""
    formula = re.fullmatch(r'="([^"]*)"', cell)
    if formula:
        return formula[1]
    return cell[1:] if guarded(cell[1:]) == cell else cell
