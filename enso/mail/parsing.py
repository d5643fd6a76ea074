"""Reading a message leniently, header by header, since strict parsing fails on everyday mail."""

import binascii
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import getaddresses

from enso.core.text import one_line, printable, well_formed
from enso.mail.html import visible_text

HIDDEN = "[Enso left out text that is hidden from a reader.]"
MAX_HEADER = 20_000  # Characters.
# Senders name the narrow charset and use the wide one.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252", "shift_jis": "cp932"}
_WIDER |= {"ks_c_5601-1987": "cp949", "euc-kr": "cp949", "us-ascii": "utf-8"}
_WORD = re.compile(r"=\?([\w.:-]+)(?:\*[\w-]+)?\?([bq])\?([^?]*)\?=", re.IGNORECASE)
_JOINERS = "\u200c\u200d"  # Persian and emoji need these, singly.
_UNSEEN = re.compile(
    f"[\U000e0000-\U000e0fff\u034f\u3164]|[{_JOINERS}\ufe00-\ufe0f]{{3,}}|(?<![^\0-\x7f])[{_JOINERS}]+"
)


class _Lenient(Compat32):
    def header_fetch_parse(self, name: str, value: str) -> str:
        text = decode(value[:MAX_HEADER].encode("utf-8", "surrogateescape"))
        return re.sub(r"[\r\n]", "", text).strip()


def parse(raw: bytes) -> Message:
    parser = BytesParser(policy=_Lenient())
    try:
        return parser.parsebytes(raw)
    except (RecursionError, ValueError, TypeError):  # Parts nested without end, or a bad boundary.
        return parser.parsebytes(raw, headersonly=True)


def decode(data: bytes, charset: str = "") -> str:
    charset = charset.lower()
    named = _WIDER.get(charset, charset)
    for each in (named, "utf-8"):
        with suppress(LookupError, ValueError):
            return well_formed(data.decode(each))
    with suppress(LookupError, ValueError):
        if charset != "us-ascii":
            return well_formed(data.decode(named, "replace"))
    return data.decode("cp1252", "replace")


def header(message: Message, name: str, limit: int = 300) -> str:
    return _line(message.get(name, ""), limit)


def _line(value: str, limit: int) -> str:
    return one_line(without_unseen(_decode_words(value)), limit)


def _decode_words(value: str) -> str:
    """Neighbours in one charset are decoded together, since a character may be split over two."""
    runs: list[tuple[bytes, str]] = []
    end = 0
    for word in _WORD.finditer(value):
        between = value[end : word.start()]
        if between.strip():
            runs.append((between.encode(), ""))
        data = word[3].encode()
        with suppress(binascii.Error):
            if word[2] in "bB":
                data = binascii.a2b_base64(data + b"==")
            else:
                data = binascii.a2b_qp(data, header=True)
        if runs and runs[-1][1] == word[1].lower():
            data = runs.pop()[0] + data
        runs.append((data, word[1].lower()))
        end = word.end()
    return "".join(decode(data, charset) for data, charset in runs) + value[end:]


def people(message: Message, name: str) -> list[tuple[str, str]]:
    """The names and addresses in a header. Names are decoded last, so none can add an address."""
    try:
        found = getaddresses(message.get_all(name, []))
    except RecursionError:
        return []
    return [(_line(who, 80), one_line(without_unseen(at), 320)) for who, at in found if at]


def identifiers(message: Message, *names: str) -> list[str]:
    text = " ".join(_decode_words(message.get(name, "")) for name in names)
    return list(dict.fromkeys(re.findall(r"<[!-;=?-~]{1,900}>", text)))


def message_id(message: Message) -> str:
    return next(iter(identifiers(message, "Message-ID")), "")


def is_automatic(message: Message) -> bool:
    """Whether it is a bounce, or says that a program sent it."""
    senders = [address.lower() for _, address in people(message, "From")]
    return (
        header(message, "Auto-Submitted").lower().partition(";")[0].strip() not in ("", "no")
        or header(message, "Return-Path") == "<>"
        or message.get_content_type() == "multipart/report"
        or any(sender.partition("@")[0] == "mailer-daemon" for sender in senders)
    )


def without_unseen(text: str) -> str:
    if text.isascii():
        return text
    shown = (char for char in text if char in _JOINERS or unicodedata.category(char) != "Cf")
    return _UNSEEN.sub("", "".join(shown))


def body(message: Message, *, links: bool = False) -> str:
    """The text that a reader would see."""
    texts = []
    has_hidden = False
    for part in _leaves(message):
        if _is_text(part):
            text = decode(content(part), _charset(part))
            if part.get_content_subtype() == "html":
                text, is_pruned = visible_text(text, links=links)
                text = re.sub(r"(?m)^ +", "", text)
                has_hidden |= is_pruned
            texts.append(printable(text))
    whole = "\n\n".join(texts)
    has_hidden |= bool(re.search("[\U000e0020-\U000e007e]{8}", whole))
    lines = (line.rstrip() for line in without_unseen(whole).splitlines())
    tidy = re.sub(r"\n{3,}", "\n\n", re.sub(r"[ \xa0]{9,}", " ", "\n".join(lines))).strip()
    return f"{HIDDEN}\n{tidy}" if has_hidden else tidy


def attachments(message: Message) -> list[Message]:
    return [part for part in _leaves(message) if not _is_text(part)]


def filename(part: Message) -> str:
    name = ""
    with suppress(ValueError, TypeError, LookupError):
        name = _line(well_formed(part.get_filename("")), 120)
    return name or ("message.eml" if part.get_content_maintype() == "message" else "unnamed")


def content(part: Message) -> bytes:
    if not part.is_multipart():
        data = part.get_payload(decode=True)
        return data if isinstance(data, bytes) else b""
    with suppress(Exception):  # The generator has many ways to fail on a malformed message.
        return b"\n".join(each.as_bytes() for each in _children(part))
    return b""


def _charset(part: Message) -> str:
    with suppress(ValueError, TypeError):
        return part.get_content_charset("")
    return ""


def _is_text(part: Message) -> bool:
    is_plain = part.get_content_type() in ("text/plain", "text/html")
    is_attached = part.get_content_disposition() == "attachment" or filename(part) != "unnamed"
    return is_plain and not is_attached


def _children(part: Message) -> list[Message]:
    return [each for each in part.get_payload() if isinstance(each, Message)]


def _leaves(part: Message, depth: int = 0) -> Iterator[Message]:
    """Of several forms of one text this takes the last, which is the one that mail apps show."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart() or depth > 20:
        yield part
        return
    forms = [list(_leaves(child, depth + 1)) for child in _children(part)]
    if part.get_content_subtype() == "alternative":
        texts = [form for form in forms if any(_is_text(x) and content(x).strip() for x in form)]
        others = (leaf for form in forms for leaf in form if not _is_text(leaf))
        yield from (leaf for form in texts[-1:] for leaf in form if _is_text(leaf))
        yield from others
    else:
        yield from (leaf for form in forms for leaf in form)
