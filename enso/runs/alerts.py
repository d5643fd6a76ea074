"""Telling the owner that background work fails, works again or was refused, but only once."""

from datetime import timedelta

import apsw

from enso.authority.model import Refusal
from enso.core.files import sha256
from enso.core.place import Place
from enso.core.text import as_code, count, one_line
from enso.outbox import notices
from enso.outbox.store import add_background
from enso.runs import store
from enso.runs.fingerprint import fingerprint
from enso.runs.model import FAILURES, INTERRUPTED, Run

# A little under a day, so that a daily job that fails a moment earlier than yesterday still tells.
REPEAT_AFTER = timedelta(hours=23, minutes=55)
MAX_REMEMBERED = 10
MAX_REFUSALS_SHOWN = 5
_WHY_REFUSED = {
    "denied": "was denied",
    "unanswered": "got no answer in time",
    "unasked": "needs approval, and nobody could be asked",
}


def tell_of_failure(db: apsw.Connection, run: Run) -> None:
    """Tell that a job's closed run has failed, if it has."""
    if run.status in FAILURES:
        failure = f"{run.status} {run.task or ''} {fingerprint(run.error)}"
        _tell(db, run, failure, f"failed. {run.error}", REPEAT_AFTER)


def tell_of_crash(db: apsw.Connection, run: Run) -> None:
    """Tell of a prerun's traceback without quoting it, since it may hold a secret."""
    news = "has a check that crashes. That counts as no work, so its agent does not start."
    _tell(db, run, "prerun_error crash", news, None)


def _tell(
    db: apsw.Connection, run: Run, failure: str, news: str, repeat_after: timedelta | None
) -> None:
    """Queue an alert, unless its failure has been told.

    The subject's occasion lists the failures told since the job last worked, one to a line, so two
    failures that take turns are still told once each.
    """
    place = store.alert_place(db, run.id)
    if place is None:
        return
    subject = f"job:{run.job}"
    told = (notices.last_told(db, subject) or "").splitlines()
    if failure not in told:
        told = [*told, failure][-MAX_REMEMBERED:]
    occasion = "\n".join(told)
    text = f"Job `{run.job}` {news}\nSee: `enso runs show {run.id}`"
    notices.tell_once(db, subject, occasion, place, text, source=subject, repeat_after=repeat_after)


def tell_of_recovery(db: apsw.Connection, run: Run, prerun_works: bool, failed_events: int) -> None:
    """Tell that a closed run has ended failures that were told, if it has."""
    place = store.alert_place(db, run.id)
    subject = f"job:{run.job}"
    told = (notices.last_told(db, subject) or "").splitlines()
    ended = [each for each in told if run.status == "ok" or (prerun_works and _is_of_prerun(each))]
    if place is None or not ended:
        return
    notices.revise(db, subject, "\n".join(failure for failure in told if failure not in ended))
    if all(failure.endswith(fingerprint(INTERRUPTED)) for failure in ended):
        return  # Nothing was wrong with the job itself.
    if all(map(_is_of_prerun, ended)):
        how = "its check works again"
    else:
        how = f"run {run.id} has succeeded"
    text = f"Job `{run.job}` has recovered: {how}."
    if failed_events:
        text = (
            f"Job `{run.job}` still has {count(failed_events, 'failed event')}, though {how}. "
            f"See: `enso job events {run.job}`"
        )
    add_background(db, place, text, subject)


def _is_of_prerun(failure: str) -> bool:
    return failure.startswith("prerun_error")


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


def forget(db: apsw.Connection, subject: str) -> None:
    """Forget the failures and refusals that were told, so that they are news again."""
    notices.settle(db, subject)
    notices.settle(db, f"refused:{subject}")
