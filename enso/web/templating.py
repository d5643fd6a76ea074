"""Jinja, set up so that whatever a template prints is redacted and escaped."""

from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup

from enso.core.redact import redact
from enso.core.text import count, duration, one_line, opening, printable
from enso.memory.entries import best_part
from enso.usage.model import dollars
from enso.web.highlighting import highlight
from enso.web.markdown import address, render

SHOWN_LINES = 20  # Of a long output. The rest is folded.
SHOWN_CHARACTERS = 2000
_TONES = {
    "good": "ok done active fulfilled delivered passed accepted succeeded fixed completed",
    "bad": "error timeout prerun_error failed blocked parked broken interrupted rejected spent "
    "failed_events held_up cut_off stuck blind hook_failed",
    "warn": "warning paused expired uncertain restarting stopping returned flagged your_turn "
    "missed unsent held",
    "busy": "running queued pending submitted checking",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}


def tone(state: str) -> str:
    """The stylesheet's name for the colour of a run, task, beat or finding in this state."""
    return _TONE_OF.get(state, "quiet")


def nearby(at: datetime, now: datetime) -> str:
    """Name an instant in as few words as are needed, seen from `now` and in its zone."""
    minutes = int((at.timestamp() - now.timestamp()) / 60)
    if abs(minutes) < 60:
        if minutes > 0:
            return f"in {minutes} min"
        if minutes:
            return f"{-minutes} min ago"
        return "now"
    local = at.astimezone(now.tzinfo)
    days = (local.date() - now.date()).days
    day = {-1: "yesterday", 0: "today", 1: "tomorrow"}.get(days)
    if day:
        return f"{day} {local:%H:%M}"
    if local.year != now.year and abs(days) > 60:
        return f"{local.day} {local:%b %Y}"
    return f"{local:%a} {local.day} {local:%b %H:%M}"


@jinja2.pass_context
def _when(context: Context, at: datetime | str) -> Markup:
    now = context["visit"].now
    if isinstance(at, str):
        instant = datetime.fromisoformat(at)
    else:
        instant = at
    exact = instant.astimezone(now.tzinfo).isoformat(timespec="seconds")
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(exact, nearby(instant, now))


def _clean(text: str) -> str:
    """The text without secrets or a terminal's codes. Cut it afterwards, or half a token stays."""
    return redact(printable(text))


def _clip(text: str, limit: int = 160) -> str:
    return one_line(_clean(text), limit)


def _start_and_end(text: str) -> tuple[str, str]:
    """Divide an output into what is folded away, if it is long, and the end that stays in view."""
    text = _clean(text).rstrip()
    end = "\n".join(text[-SHOWN_CHARACTERS:].split("\n")[-SHOWN_LINES:])
    return text[: len(text) - len(end)].removesuffix("\n"), end


def _opening(text: str, limit: int) -> str:
    return opening(_clean(text), limit)


def _brief(value: object) -> str:
    """A frontmatter value. Nested ones are left out, as YAML's aliases can make them endless."""
    parts = value[:20] if isinstance(value, list) else [value]
    return _clip(", ".join("…" if isinstance(v, list | dict) else str(v or "") for v in parts), 300)


def _took(ms: int | None) -> str:
    if ms is None:
        return ""
    if ms < 1000:
        return f"{ms} ms"
    return duration(ms / 1000)


def _printed(value: Any) -> Any:
    if isinstance(value, Markup | int):
        return value
    if value is None:
        return ""
    return _clean(str(value))


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("enso.web"),
    autoescape=True,
    auto_reload=False,
    finalize=_printed,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(address=address)
templates.filters.update(
    brief=_brief,
    keys_of=lambda mapping, wanted: [key for key, value in mapping.items() if value == wanted],
    opening=_opening,
    took=_took,
    clip=_clip,
    count=count,
    duration=duration,
    clean=_clean,
    excerpt=lambda text, terms: best_part(_clean(text), terms),
    highlight=highlight,
    markdown=lambda text, **how: render(printable(text), **how),
    segment=partial(quote, safe=""),
    start_and_end=_start_and_end,
    tone=tone,
    usd=dollars,
    when=_when,
    words=lambda name: name.replace("_", " "),
)
