"""Who can use this Enso from a chat platform, for `enso connect list` and the viewer."""

from datetime import datetime
from typing import Literal

import apsw
from attrs import frozen

from enso.config.model import EVERYONE, Config
from enso.core.place import Origin
from enso.guests import store


@frozen
class Person:
    """An account, or an invitation that nobody has taken up yet."""

    id: str
    role: Literal["owner", "guest", "invited"]
    transport: str
    user_id: str | None
    name: str
    workspace: str | None
    expires_at: datetime | None = None


def list_people(db: apsw.Connection, config: Config) -> list[Person]:
    known = guests_by_account(db)
    people = [
        Person(f"{name}:{EVERYONE}", "owner", name, EVERYONE, "Anyone in a bound chat", None)
        for name, settings in config.transports.enabled().items()
        if settings.is_open
    ]
    for account in config.owners + config.guests:
        transport, _, user_id = account.partition(":")
        role: Literal["owner", "guest"] = "guest" if account in config.guests else "owner"
        name = known[account].user_name if account in known else ""
        workspace = config.bindings.get(config.private_binding(account) or "")
        people.append(Person(account, role, transport, user_id, name, workspace))
    for each in store.list_invitations(db):
        if each.is_open:
            where = (each.workspace, each.expires_at)
            people.append(Person(each.ref, "invited", each.transport, None, "", *where))
    return people


def guests_by_account(db: apsw.Connection) -> dict[str, Origin]:
    """Where each guest sent their code from."""
    return {each.guest.account: each.guest for each in store.list_invitations(db) if each.guest}
