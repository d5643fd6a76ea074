"""The operations behind `enso update`. None of them does the updating: a helper does."""

import trio
from attrs import evolve, frozen

from enso.core import lineage
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.locks import locked
from enso.core.polling import poll_until
from enso.core.times import now
from enso.home.version import version
from enso.install.detached import is_inside_service, send_helper
from enso.install.model import Install, Manifest, Update, UpdateEnded, precedence
from enso.install.runtime import Runtime
from enso.install.units import READY_SECONDS, require_config
from enso.network.download import shown
from enso.operations import ROUTINE, Change, Env, Nothing, needs_consent, operation
from enso.outbox.notices import tell_owner
from enso.update import feed, updater

RECOVER = "Finish it: enso update recover"
PATIENCE = 600  # Seconds for which an update waits for running work.


@frozen
class Check:
    feed: str | None = None


@frozen
class Apply:
    feed: str | None = None
    patience: int = PATIENCE


@frozen
class Available:
    ok: bool
    version: str
    latest: str | None  # None when there is no feed to ask.
    available: bool


@frozen
class UpdateStatus:
    """The installed version, and the latest update with its outcome."""

    ok: bool
    managed: bool
    version: str
    feed: str | None
    admitting: bool
    state: str | None
    steps: list[str]
    summary: str


async def _feed_changes(request: Check, env: Env) -> list[Change]:
    if request.feed:
        return [Change(f"Read the release feed {request.feed}")]
    return []


@operation("upkeep.updates.check", effect=_feed_changes, needs_db=False, watches=True)
async def check(request: Check, env: Env) -> Available:
    runtime = Runtime(env.home)
    install = runtime.installed()
    present = install.version if install else version()
    source = request.feed
    if not source and install and not runtime.is_from_clone(install):
        source = install.feed
    if not source:
        return Available(True, present, None, False)
    latest = (await feed.read_manifest(feed.locate(source))).version
    return Available(True, present, latest, precedence(latest) > precedence(present))


@operation("upkeep.updates.announce", effect=_feed_changes)
async def announce(request: Check, env: Env) -> Available:
    """Check for a release, and tell the user of each one once."""
    found = await check(request, env)
    if found.available and found.latest:
        text = (
            f"Enso {found.latest} is available; you have {found.version}. Nothing has been "
            "installed. Ask me to update, or run `enso update apply`."
        )
        await tell_owner(env, "release", found.latest, text)
    return found


@operation(
    "upkeep.updates.apply", effect=needs_consent("Update Enso"), needs_db=False, watches=True
)
async def apply(request: Apply, env: Env) -> UpdateStatus:
    runtime = Runtime(env.home)
    before = runtime.managed()
    refuse_overlap(runtime, True)
    if not request.feed and runtime.is_from_clone(before):
        raise EnsoError(
            f"Enso {before.version} was installed from a clone, and is upgraded there.",
            hint="In the clone, run: git pull && make install",
        )
    source = feed.locate(request.feed or before.feed)
    manifest = await feed.read_manifest(source)
    if precedence(manifest.version) <= precedence(before.version):
        summary = f"Enso {before.version} is up to date; the feed has {manifest.version}."
        return evolve(_standing(env), ok=True, state="current", steps=[], summary=summary)
    release = manifest.directory(before.extras)
    after = evolve(before, version=manifest.version, release=release, feed=source)
    return await run_update(env, manifest, before, after, request.patience)


async def run_update(
    env: Env, manifest: Manifest, before: Install, after: Install, patience: int
) -> UpdateStatus:
    """Hand an update to a helper process, and follow it to its end.

    A caller inside the service returns at once instead, as the update waits for it to finish.
    """
    runtime = Runtime(env.home)
    daemon = runtime.daemon()
    if daemon and daemon.mode == "chat":
        raise EnsoError(updater.CHAT_IS_OPEN, hint="Then run this again, in a shell.")
    if env.home.config.exists():
        require_config(env)
    origin = env.caller.origin
    id = f"{now():%Y%m%dT%H%M%S%f}"
    place = None
    if origin:
        place = origin.place
    elif is_inside_service(env):
        place = env.config.notify
    update = Update(id, before, after, now(), lineage.myself(), patience, place)
    with locked(runtime.update_lock) as ours:
        refuse_overlap(runtime, ours)
        write_atomic(runtime.operations / id / feed.MANIFEST, to_json(manifest))
        runtime.record(update)
    with trio.CancelScope(shield=True):
        await _hand_over(runtime, update)
    if not is_inside_service(env):
        await _follow(runtime, env, service_ran=daemon is not None and daemon.mode == "serve")
    return _standing(env)


@operation("upkeep.updates.status", effect=ROUTINE, needs_db=False, watches=True)
async def status(request: Nothing, env: Env) -> UpdateStatus:
    return _standing(env)


@operation(
    "upkeep.updates.recover",
    effect=needs_consent("Recover from an interrupted update"),
    needs_db=False,
    watches=True,
)
async def recover(request: Nothing, env: Env) -> UpdateStatus:
    runtime = Runtime(env.home)
    if not runtime.unfinished():
        env.admission.open()  # A gate without a journal guards nothing.
        return evolve(_standing(env), ok=True, summary="There is nothing to recover.")
    if runtime.abandoned():
        if is_inside_service(env):
            await send_helper(env.home, "recover")
        else:
            await updater.recover(runtime)
    if not is_inside_service(env):
        await _follow(runtime, env, service_ran=False)
    return evolve(_standing(env), ok=is_inside_service(env) or not runtime.unfinished())


@operation("upkeep.updates.nudge", effect=ROUTINE, needs_db=False)
async def nudge(request: Nothing, env: Env) -> None:
    env.wakeups.send(UpdateEnded())


def _standing(env: Env) -> UpdateStatus:
    runtime = Runtime(env.home)
    install = runtime.installed()
    update = runtime.last_update()
    state: str | None = update.state if update else None
    if update:
        summary = update.summary
    else:
        summary = "No update has been applied."
    if update and runtime.abandoned():
        state = "interrupted"
        summary = f"The update to {update.after.version} was interrupted. {RECOVER}"
    return UpdateStatus(
        state in (None, "running", "succeeded"),
        install is not None,
        install.version if install else version(),
        shown(install.feed) if install else None,
        env.admission.is_open,
        state,
        update.steps if update else [],
        summary,
    )


def refuse_overlap(runtime: Runtime, lock_is_ours: bool) -> None:
    if runtime.abandoned():
        raise EnsoError("An earlier update was interrupted.", hint=RECOVER)
    if runtime.unfinished() or not lock_is_ours:
        raise EnsoError("An update is already under way.", hint="Follow it: enso update status")


async def _hand_over(runtime: Runtime, update: Update) -> None:
    log = runtime.operations / update.id / "helper.log"
    with trio.move_on_after(READY_SECONDS):
        await send_helper(runtime.home, "apply", update.id, output=log)
        while (seen := runtime.last_update()) and seen.helper == update.helper:  # noqa: ASYNC110
            await trio.sleep(0.05)
        return
    reason = f"Its helper did not start; see {log}."
    runtime.record(evolve(update, state="refused", reason=reason, ended_at=now()))


async def _follow(runtime: Runtime, env: Env, *, service_ran: bool) -> None:
    """Pass on each step, and return once the helper has gone and the service is back."""
    told = 0
    while update := runtime.last_update():
        for step in update.steps[told:]:
            await env.emit(step)
        told = len(update.steps)
        ours = update.helper == lineage.myself()
        if ours or not lineage.is_alive(update.helper):
            break
        await trio.sleep(0.1)
    if service_ran and not runtime.unfinished():
        await poll_until(lambda: _is_admitting(runtime), READY_SECONDS)


def _is_admitting(runtime: Runtime) -> bool:
    daemon = runtime.daemon()
    return daemon is not None and daemon.admitting
