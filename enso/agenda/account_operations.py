"""Connecting, listing and removing accounts."""

import re
from datetime import datetime
from urllib.parse import urlsplit

from attrs import evolve, field, frozen

from enso.agenda import cache, fetching
from enso.agenda.model import Account, accounts
from enso.core.errors import EnsoError
from enso.core.redact import keep_secret
from enso.core.text import one_line
from enso.operations import ROUTINE, Change, Env, Named, Nothing, operation
from enso.operations.effects import needs_consent


@frozen
class Add:
    name: str
    url: str = field(repr=False)
    user: str = ""
    password: str = field(default="", repr=False)
    email: str = ""


@frozen
class AccountView:
    name: str
    host: str
    user: str
    read_only: bool
    read_at: datetime | None
    trouble: str


async def _add_changes(request: Add, env: Env) -> list[Change]:
    from enso.agenda.discovery import as_given

    keep_secret(request.url)
    host = _host(as_given(request.url, request.user, request.password))
    action = f"Connect the calendar {one_line(request.name)} at {one_line(host)}"
    if request.name.lower() in accounts(env.home).names():
        action += ", in place of the one with that name"
    return [Change(action, lasting=action)]


@operation("agenda.add", effect=_add_changes, needs_db=False)
async def add(request: Add, env: Env) -> AccountView:
    """Save an account once its events have been read. It replaces any of the same name."""
    from enso.agenda.discovery import as_given, discover
    from enso.agenda.writing import checked_address

    env.home.require()
    name = request.name.lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9@._+-]{0,63}", name):
        raise EnsoError("That cannot name a calendar.", hint="Use a word, such as home or work.")
    own = [checked_address(request.email)] if request.email else []
    account = await discover(as_given(request.url, request.user, request.password))
    account = evolve(account, addresses=list(dict.fromkeys(own + account.addresses)))
    zone = env.config.zone
    copy = await fetching.read(name, account, zone, cache.kept_span(zone), cache.Copy())
    accounts(env.home).save(name, account)
    cache.save(env.home, name, copy)
    return _view(env, name)


@operation("agenda.list", effect=ROUTINE, needs_db=False)
async def list_accounts(request: Nothing, env: Env) -> list[AccountView]:
    return [_view(env, name) for name in accounts(env.home).names()]


@operation("agenda.remove", effect=needs_consent("Disconnect a calendar"), needs_db=False)
async def remove(request: Named, env: Env) -> Named:
    name = request.name.lower()
    if name not in accounts(env.home).names():
        raise EnsoError(f"There is no calendar {name[:80]}.", hint="See: enso calendar list")
    accounts(env.home).remove(name)
    cache.drop(env.home, name)
    return Named(name)


def _view(env: Env, name: str) -> AccountView:
    account = accounts(env.home).get(name)
    copy = cache.load(env.home, name)
    is_feed = bool(account.feed)
    return AccountView(name, _host(account), account.user, is_feed, copy.read_at, copy.trouble)


def _host(account: Account) -> str:
    return urlsplit(account.url or account.feed).netloc
