"""Telling the user that a job fails, or works again, without repeating it."""

import re
from datetime import timedelta

import apsw

from enso.core.place import Place
from enso.core.times import now
from enso.jobs import store
from enso.jobs.model import FAILURES, Run
from enso.outbox.store import add_background

# A little under a day, so that a daily job that fails a moment earlier than yesterday still tells.
REPEAT_AFTER = timedelta(hours=23, minutes=55)


def tell(db: apsw.Connection, run: Run, prerun_works: bool) -> Place | None:
    """Queue what a closed run has to say, and return the place if it said anything."""
    if (place := store.alert_place(db, run.id)) is None:
        return None
    state = store.state(db, run.job)
    told, told_at = (state.alert, state.alerted_at) if state else ("", None)
    notices = []
    if prerun_works and told.startswith("prerun_error"):
        notices.append(f"Job `{run.job}` has recovered: its prerun works again.")
    if notices or (told and run.status == "ok"):
        store.set_alert(db, run.job, "")
    if run.status in FAILURES:
        # Without digits, as a time or a counter in the message makes no new failure.
        failure = f"{run.status} {run.task or ''} {re.sub(r'[0-9]+', '', run.error)}"
        if failure != told or told_at is None or abs(now() - told_at) >= REPEAT_AFTER:
            store.set_alert(db, run.job, failure)
            notices.append(f"Job `{run.job}` failed. {run.error}\nSee: `enso runs show {run.id}`")
    for notice in notices:
        add_background(db, place, notice, f"job:{run.job}")
    return place if notices else None
