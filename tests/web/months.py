"""Months of uneventful history, written in bulk: through operations each run starts a process."""

from datetime import timedelta

from enso.core.times import now
from enso.memory.model import NewMessage
from enso.memory.store import messages

DAYS = 270
CONVERSATION = "telegram:42"


async def add_months(enso, days=DAYS):
    """Give a home one exchange, one good run of the job `daily` and its cost for each past day.

    Call it inside `enso.offline()` or `enso.running()`. The exchange of 100 days ago is found by
    the word `day100`.
    """
    await enso.call("jobs.create", name="daily", schedule="0 3 1 6 *", prompt="Tidy up.")
    await enso.env.db.write(_write, days)


def _write(db, days):
    for ago in range(days, 0, -1):
        at = now() - timedelta(days=ago)
        asked = f"How is the allotment on day{ago}?"
        exchange = [
            NewMessage("default", CONVERSATION, f"{role}{ago}", "telegram", "42", role, role, at, x)
            for role, x in (("user", asked), ("assistant", f"Fine, for the {ago}th time."))
        ]
        messages.add(db, [messages.TokenizedMessage.of(each) for each in exchange], pending=False)
        db.execute(
            """
            INSERT INTO _enso_runs (job, workspace, trigger, status, owner, started_at, ended_at,
                                    duration_ms, late, output)
            VALUES ('daily', 'default', 'schedule', 'ok', '', ?1, ?1, 9000, 0, 'All tidy.');
            """,
            (at,),
        )
        db.execute(
            """
            INSERT INTO _enso_usage (at, kind, name, workspace, provider, model, cost_usd)
            VALUES (?, 'job', 'daily', 'default', 'claude', 'opus', 0.05)
            """,
            (at,),
        )
