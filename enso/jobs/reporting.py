"""How a job's agent reports: by its final answer, or by declaring that the run has failed."""

from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets
from enso.core.text import one_line
from enso.core.wording import as_text
from enso.engine import Caller
from enso.operations import ROUTINE, Env, operation, perform
from enso.runs import store
from enso.runs.model import Result

NOTHING_TO_REPORT = "NOTHING_TO_REPORT"
MAX_REASON = 500
_RECORDED = "Your final text is only recorded. To tell the user, run `enso message send`."
_DELIVERED = (
    "Enso sends your final text to the user, unless you have sent a message yourself. "
    f"If there is nothing to tell, answer only {NOTHING_TO_REPORT}."
)
_FAILING = 'If you could not do the work, run `enso job fail "REASON"`, which tells the user.'


@frozen
class Fail:
    reason: str


def instructions(*, delivers: bool, is_stage: bool) -> list[str]:
    """The lines of a prompt that say how to report. A stage's task has endings of its own."""
    lines = [_DELIVERED if delivers else _RECORDED]
    if not is_stage:
        lines.append(_FAILING)
    return lines


def has_news(answer: str) -> bool:
    """Whether a final answer is for sending. Models dress the word up, or explain it first."""
    lines = answer.strip().splitlines()
    return bool(lines) and lines[-1].strip(" *_`\"'.!") != NOTHING_TO_REPORT


async def deliver(env: Env, run_id: int, result: Result, variables: dict[str, str]) -> Result:
    """Send a run's final answer as if the run had, so that it is marked and remembered alike.

    The run fails if its answer is refused.
    """
    if not has_news(result.output) or await env.db.read(store.has_sent, run_id):
        return result
    try:
        await perform("outbox.send", {"text": result.output}, evolve(env, caller=Caller(variables)))
    except EnsoError as error:
        return evolve(result, status="error", error=f"Its answer could not be sent. {error}")
    return result


@operation("jobs.fail", effect=ROUTINE, for_guests=True)
async def fail(request: Fail, env: Env) -> str:
    """Have the caller's run end as an error, once its agent has stopped."""
    reason = as_text(one_line(hide_secrets(request.reason), MAX_REASON))
    if not reason:
        raise EnsoError("Give the reason.", hint='Like: enso job fail "The site is down."')
    run_id = env.caller.get("RUN_ID") or ""
    if not run_id.isdecimal() or not await env.db.write(store.declare_failed, int(run_id), reason):
        raise EnsoError(
            "Only a job's run can fail itself, and this is not one.",
            hint="To stop a job: enso job update NAME --disabled",
        )
    return f"Run {run_id} will end as failed, with that reason. Stop now."
