"""Inviting a guest, listing the people who are let in, and shutting one out."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import apsw
from attrs import frozen

from enso.beats import lifecycle
from enso.beats import store as beats
from enso.chat import store as turns
from enso.chat.model import TurnStopped
from enso.config.model import EVERYONE, Config
from enso.core.codes import INVITATION_LENGTH, new_code
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.engine.wakeups import ConfigChanged
from enso.guests import store
from enso.guests.people import Person, guests_by_account, list_people
from enso.home.paths import check_workspace_name
from enso.jobs.files import load_jobs
from enso.jobs.model import Job
from enso.jobs.operations import SetEnabled, set_enabled
from enso.operations import ROUTINE, Caller, Env, Nothing, needs_consent, operation
from enso.runs import continuations
from enso.store import after_commit
from enso.transports.remote import Remote

MAX_HOURS = 30 * 24


@frozen
class Invite:
    workspace: str
    transport: str | None = None
    hours: float = 48


@frozen
class Invited:
    id: str
    code: str
    link: str
    transport: str
    bot: str
    workspace: str
    expires_at: datetime
    warnings: list[str]


@frozen
class Revoke:
    id: str


@operation("guests.invite", effect=needs_consent("Invite another person to use Enso"))
async def invite(request: Invite, env: Env) -> Invited:
    config = env.config
    workspace = _check_workspace(request.workspace, config)
    platform = _platform(request.transport, config)
    if not 0 < request.hours <= MAX_HOURS:
        raise EnsoError(f"An invitation lasts for more than 0 and at most {MAX_HOURS} hours.")
    transport = env.parts.transports.get(platform)
    assert isinstance(transport, Remote)
    bot = await transport.verify()
    code = new_code(INVITATION_LENGTH)
    expires_at = now() + timedelta(hours=request.hours)
    id = await env.db.write(store.add, code, platform, workspace, expires_at)
    link = transport.link_to_chat(bot, code)
    warnings = list(_warnings(workspace, env))
    return Invited(
        f"invitation:{id}", code, link, platform, bot.name, workspace, expires_at, warnings
    )


def _check_workspace(name: str, config: Config) -> str:
    private = [config.private_binding(account) for account in config.owners]
    owners_own = {"default", *(config.bindings[key] for key in private if key)}
    if check_workspace_name(name) in owners_own and not config.is_for_guests(name):
        raise EnsoError(
            f"The workspace {name} is your own, and a guest there would see your memory.",
            hint="Name a new one, such as: --workspace family",
        )
    return name


def _platform(name: str | None, config: Config) -> str:
    enabled = list(config.transports.enabled())
    if not enabled:
        raise EnsoError("No chat platform is set up yet.", hint="Run: enso setup")
    if name is None and len(enabled) == 1:
        return enabled[0]
    if name is None or name.lower() not in enabled:
        raise EnsoError(f"Name one of your platforms with --transport: {', '.join(enabled)}.")
    return name.lower()


def _warnings(workspace: str, env: Env) -> Iterator[str]:
    config = env.config
    if not config.has_sandbox(workspace):
        yield (
            "The sandbox is off there, so the guest's agent can read what you can. To turn it "
            f"on, run: enso config set workspaces.{workspace}.agent.sandbox true"
        )
    if workspace in env.home.workspace_names() and not config.is_for_guests(workspace):
        yield (
            f"The workspace {workspace} exists. The guest will share its files and memory, and "
            "all work there will then have a guest's limits."
        )
    lenders = config.workspace(workspace).memory_from
    if lenders:
        yield f"Through memory_from, the guest can also search: {', '.join(lenders)}."
    for name in dict.fromkeys([config.agent_for(workspace).provider, *config.provider_names]):
        args = config.args_for(workspace, name)
        if args:
            yield (
                f"{name} runs there with the flags {args}. Check that they leave its sandbox "
                f"on, or set workspaces.{workspace}.providers.{name}.args."
            )
    if env.unattended:
        yield "The code is heard only while the service runs: enso service install"


@operation("guests.list", effect=ROUTINE)
async def list_all(request: Nothing, env: Env) -> list[Person]:
    return await env.db.read(list_people, env.config)


@operation("guests.revoke", effect=needs_consent("Shut a person out of Enso"))
async def revoke(request: Revoke, env: Env) -> Person:
    """Their workspace and its memory stay, and it remains one for guests."""
    config = env.config
    people = await env.db.read(list_people, config)
    person = _find(request.id.strip(), people)
    if person.role == "invited":
        await env.db.write(store.remove, int(person.id.partition(":")[2]))
        return person
    if config.owners == [person.id]:
        raise EnsoError(f"{person.id} is the only owner, so nobody would be left to use Enso.")
    settings = config.transports.stated().get(person.transport)
    if settings and settings.is_open and person.user_id != EVERYONE:
        raise EnsoError(
            f"That would not shut {person.id} out, since anyone in a bound chat is let in.",
            hint=f"End that first: enso connect revoke '{person.transport}:{EVERYONE}'",
        )
    binding = config.private_binding(person.id)
    await env.source.edit(lambda document: _remove(document, person, binding, config))
    env.wakeups.send(ConfigChanged())
    theirs = await env.db.read(_belongings, person.id, config)
    await env.db.write(_end_their_work, person.id, theirs, env.caller)
    await _pause_their_jobs(theirs, env)
    return person


def _find(wanted: str, people: list[Person]) -> Person:
    found = [
        person
        for person in people
        if wanted
        and wanted.lower() in map(str.lower, (person.id, person.user_id or "", person.name))
    ]
    if not found:
        raise EnsoError(f"Nobody here is {wanted[:80]!r}.", hint="See them: enso connect list")
    if len(found) > 1:
        raise EnsoError(f"That could be any of: {', '.join(person.id for person in found)}.")
    return found[0]


def _remove(document: dict[str, Any], person: Person, binding: str | None, config: Config) -> None:
    for workspace in document.get("workspaces", {}).values():
        if workspace.get("guests"):
            workspace["guests"] = [each for each in workspace["guests"] if each != person.id]
    platform = document.get("transports", {}).get(person.transport) or {}
    if platform.get("allowed_users"):
        allowed = config.allowed_on(person.transport)
        platform["allowed_users"] = [each for each in allowed if each != person.user_id]
    if binding:
        document["bindings"].pop(binding, None)


@frozen
class _Belongings:
    """A person's private chats, and the workspaces in which they were the only guest."""

    chats: set[str]
    workspaces: list[str]
    owners_chats: set[str]

    def include(self, workspace: str, notify: Place | None) -> bool:
        """Whether work that runs in this workspace and reports to this place was for them."""
        if notify is None or notify.chat in self.owners_chats:
            return False
        return notify.chat in self.chats or workspace in self.workspaces


def _belongings(db: apsw.Connection, account: str, config: Config) -> _Belongings:
    places = [Place.parse(account), *turns.private_chats_of(db, account)]
    invited = guests_by_account(db).get(account)
    if invited:
        places.append(invited.place)
    alone = [name for name, each in config.workspaces.items() if each.guests == [account]]
    chats = {place.chat for place in places}
    return _Belongings(chats, alone, {place.chat for place in config.notify_places()} - chats)


def _end_their_work(db: apsw.Connection, account: str, theirs: _Belongings, caller: Caller) -> None:
    """Stop their turns and plans, and pause their beats."""
    for conversation in turns.backlog(db):
        for turn in turns.open_turns(db, conversation):
            if turn.message.origin.account == account:
                turns.abandon(db, turn, "dropped")
                if turn.state == "running":
                    after_commit(TurnStopped(conversation, turn.id))
    continuations.end(db, "chat", None, "Cancelled.", account=account)
    for beat in beats.list_beats(db, closed=False):
        if theirs.include(beat.workspace, beat.notify) and beat.state == "active":
            lifecycle.pause(db, beat.ref, caller, f"{account} is no longer a guest.")


async def _pause_their_jobs(theirs: _Belongings, env: Env) -> None:
    for job in load_jobs(env.home, env.config):
        if isinstance(job, Job) and theirs.include(job.header.workspace, job.header.notify):
            await set_enabled(SetEnabled(job.name, enabled=False), env)
