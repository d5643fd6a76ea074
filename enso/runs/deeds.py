"""Running an agent so that what it does to files can be undone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from enso.authority.approver import GrantsThenPerson
from enso.core.folders import resolved
from enso.core.text import one_line
from enso.engine import Caller, Env
from enso.engine.callers import own_folders
from enso.history.keeping import doer_for, doer_of
from enso.history.model import Doer, Edit
from enso.history.snapshots import Area
from enso.history.watch import Watch, watching
from enso.providers.catalog import provider_for
from enso.providers.confining import is_confined
from enso.providers.model import Outcome, Turn
from enso.providers.runner import OnEvent, TurnControl, run_turn
from enso.runs import orders
from enso.sandbox import exposure
from enso.sandbox.checkouts import git_folders


async def run_watched(
    env: Env,
    turn: Turn,
    on_event: OnEvent | None,
    approver: GrantsThenPerson,
    control: TurnControl,
) -> tuple[Outcome, Watch]:
    """`run_turn`, with what it has changed."""
    variables = turn.variables | {"ENSO_WORKSPACE": turn.workspace}
    doer = doer_for(Caller(variables))
    assert doer is not None
    folders = own_folders(env.home, variables)
    await _inherit_exposure(env, turn, doer)
    owner = approver.authority.place
    async with watching(
        env, doer, _areas(env, turn, folders), partial(orders.review, env, owner)
    ) as it:
        logs = _reflog_sizes(folders)
        try:
            outcome = await run_turn(env, turn, on_event, approver, control)
        finally:
            it.may_have_acted = control.outcome is None or control.outcome.tool_ran
            let_out = (f"what {each} did outside the sandbox" for each in approver.let_out)
            labels = [*_git_events(folders, logs), *let_out] if it.may_have_acted else []
            it.edits += (Edit("lasting", label) for label in labels)
    if outcome.session and await approver.is_exposed():
        await env.db.write_with_retry(exposure.mark, f"session:{outcome.session.id}")
    return outcome, it


async def _inherit_exposure(env: Env, turn: Turn, doer: Doer) -> None:
    caller = Caller(turn.variables)
    sources = [f"{kind.lower()}:{caller.get(kind)}" for kind in ("JOB", "BEAT", "TASK")]
    if turn.session:
        sources.append(f"session:{turn.session.id}")
    starter = await doer_of(env)  # That of `enso job run`.
    if starter is not None and not starter.is_guarded:
        sources.append(starter.key)
    if await env.db.glance(exposure.has_any, sources):
        await env.db.write_with_retry(exposure.mark, doer.key)


def _areas(env: Env, turn: Turn, folders: list[Path]) -> list[Area]:
    home = env.home
    config = env.config
    places = [each if each.is_relative_to(home.root) else resolved(each) for each in folders]
    areas = [Area.at(home, place, is_cwd=place == places[0]) for place in places]
    if not is_confined(config, turn.workspace, provider_for(config, turn.agent.provider)):
        areas.append(Area.at(home, home.root, "AGENTS.md", "skills"))
    return areas


def _reflog_sizes(folders: list[Path]) -> dict[Path, int]:
    """How long the files are in which Git notes each commit and push."""
    sizes = {}
    for own, shared in filter(None, map(git_folders, folders)):
        for path in (own / "logs/HEAD", *shared.glob("logs/refs/remotes/**/*")):
            with suppress(OSError):
                if path.is_file() and resolved(path) == path:
                    sizes[path] = path.stat().st_size
    return sizes


def _git_events(folders: list[Path], earlier: dict[Path, int]) -> Iterator[str]:
    for path, size in _reflog_sizes(folders).items():
        start = earlier.get(path, 0)
        with suppress(OSError), path.open("rb") as file:
            file.seek(start)
            for line in file.read(min(max(size - start, 0), 1 << 16)).splitlines():
                about, _, event = line.decode(errors="replace").partition("\t")
                if event == "update by push":
                    yield f"the push to {one_line(str(path).partition('/logs/refs/remotes/')[2])}"
                elif event.startswith("commit"):
                    yield f"the commit {about.partition(' ')[2][:12]}"
                elif path.name == "HEAD":
                    yield f"Git's {one_line(re.split('[ :]', event)[0], 20)}"
