"""Who may use Enso, what its agents can reach, and what they have asked for or been refused."""

from functools import partial

import trio
from attrs import frozen
from starlette.responses import Response

from enso.authority.store import list_grants
from enso.beats.store import list_beats
from enso.config.model import Config
from enso.guests.people import list_people
from enso.jobs.model import Job
from enso.outbox.store import open_questions
from enso.providers.base import Provider
from enso.providers.confining import is_confined
from enso.sandbox import probe
from enso.today.access import Access, Survey, refusals
from enso.web.visit import Visit


@frozen
class Confinement:
    """How one CLI is held in a workspace. `state` picks its colour."""

    cli: str
    state: str
    label: str
    detail: str


def access(visit: Visit) -> Response:
    db = visit.db
    jobs = [job for job in visit.jobs() if isinstance(job, Job)]
    beats = list_beats(db, closed=False)
    survey = Survey(db, visit.home, visit.config, jobs, beats, list_grants(db))
    names = visit.home.workspace_names()
    questions = open_questions(db) if visit.service["running"] else []
    return visit.render(
        "access.html",
        questions=visit.page_of(questions, "questions"),
        people=visit.page_of(list_people(db, visit.config), "people"),
        workspaces=visit.page_at(
            lambda start, size: list(map(survey.access, names[start : start + size]))
        ),
        confinements=partial(_confinements, visit.config),
        others=survey.other_holders(names),
        refused=visit.page_at(partial(refusals, db), "refused"),
    )


def _confinements(config: Config, access: Access) -> list[Confinement]:
    real = [provider for provider in access.providers if provider.needs_sandbox]
    return [_confinement(config, access.workspace, provider) for provider in real]


def _confinement(config: Config, workspace: str, provider: Provider) -> Confinement:
    held = partial(Confinement, provider.title)
    if not is_confined(config, workspace, provider):
        why = "It has a bypass flag" if config.has_sandbox(workspace) else "The sandbox is off"
        detail = f"{why}, so it can reach all that you can: every file, host, secret and account."
        return held("error", "no sandbox", detail)
    obstacle = trio.from_thread.run(probe.obstacle, provider.sandbox_helpers)
    if obstacle:
        can_ask = provider.asks_before_anything and not config.is_for_guests(workspace)
        effect = "It asks before each command" if can_ask else "It is not started"
        detail = f"None works here: {obstacle.cause}. {effect} until you run: {obstacle.fix}"
        return held("error", "no sandbox", detail)
    if provider.has_own_sandbox:
        return held("ok", "in the sandbox", "")
    detail = "The CLI keeps the network and its own sign-in, and so does a command that you allow."
    return held("warning", "in the wrapper", detail)
