"""Telling the owner that background work fails, works again or was refused, but only once."""

import re
from datetime import timedelta

import apsw

from enso.authority.model import Refusal
from enso.core.files import sha256
from enso.core.place import Place
from enso.core.text import as_code, one_line
from enso.outbox import notices
from enso.outbox.store import add_background
from enso.runs import store
from enso.runs.model import FAILURES, Run

# A little under a day, so that a daily job that fails a moment earlier than yesterday still tells.
REPEAT_AFTER = timedelta(hours=23, minutes=55)
MAX_REFUSALS_SHOWN = 5
_WHY_REFUSED = {
    "denied": "was denied",
    "unanswered": "got no answer in time",
    "unasked": "needs approval, and nobody could be asked",
}


def tell_of_outcome(db: apsw.Connection, run: Run, prerun_works: bool) -> None:
    """Queue what a job's closed run has to say."""
    place = store.alert_place(db, run.id)
    if place is None:
        return
    subject = f"job:{run.job}"
    told = notices.last_told(db, subject) or ""
    if prerun_works and told.startswith("prerun_error"):
        add_background(
            db, place, f"Job `{run.job}` has recovered: its prerun works again.", subject
        )
        notices.settle(db, subject)
    elif told and run.status == "ok":
        notices.settle(db, subject)
    if run.status in FAILURES:
        # Without digits, as a time or a counter in the message makes no new failure.
        failure = f"{run.status} {run.task or ''} {re.sub(r'[0-9]+', '', run.error)}"
        text = f"Job `{run.job}` failed. {run.error}\nSee: `enso runs show {run.id}`"
        notices.tell_once(
            db, subject, failure, place, text, source=subject, repeat_after=REPEAT_AFTER
        )


def tell_of_refusals(
    db: apsw.Connection, subject: str, title: str, place: Place, refusals: list[Refusal]
) -> None:
    """One notice for a turn's refusals, unless the last one was about the same rights."""
    if not refusals:
        return
    lines = [f"{title} could not do all that it tried."]
    for refusal in refusals[:MAX_REFUSALS_SHOWN]:
        call = as_code(one_line(f"{refusal.tool}: {refusal.call}"))
        lines.append(f"- {call} {_WHY_REFUSED[refusal.reason]}. {_way_to_allow(refusal)}")
    if len(refusals) > MAX_REFUSALS_SHOWN:
        lines.append(f"- {len(refusals) - MAX_REFUSALS_SHOWN} more are recorded on its run.")
    rights = sorted({right for each in refusals for right in each.allow_with or [each.tool]})
    occasion = sha256("\n".join(rights))
    notices.tell_once(db, f"refused:{subject}", occasion, place, "\n".join(lines), source=subject)


def _way_to_allow(refusal: Refusal) -> str:
    commands = " and ".join(map(as_code, refusal.allow_with))
    if not commands:
        return "No rule can allow it, so it is asked about each time."
    if refusal.tool == "enso" and not refusal.allow_with[0].startswith("enso grant add"):
        return f"To allow it, answer its question next time, or run {commands} yourself."
    return f"To allow it, run {commands}."
