"""The command `grants`."""

import re

import apsw

from enso.authority import store as grant_store
from enso.authority.rules import Rule
from enso.chat.commands.base import Command, prefix_of
from enso.chat.model import ChatTurn, scopes_of
from enso.config.model import Config
from enso.core.text import as_code


@Command(
    "grants", "list what agents may do without asking, or add or revoke a rule", takes_words=True
)
def grants(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{prefix_of(turn)}grants"
    how = f"Send `{name} revoke ID` to take one back, or `{name} add RULE` to add one here."
    match turn.message.text.split(maxsplit=2)[1:]:
        case []:
            found = grant_store.list_grants(db)
            lines = [
                f"- {each.id}: {as_code(each.label)} for {as_code(each.scope)}" for each in found
            ]
            return "\n".join([*(lines or ["There are no grants."]), "", how])
        case [verb, id] if verb.lower() == "revoke" and re.fullmatch(r"[0-9]{1,18}", id.strip()):
            return f"Revoked {as_code(grant_store.revoke(db, int(id)).label)}."
        case [verb, rule] if verb.lower() == "add":
            (added,) = grant_store.add(db, scopes_of(turn)[0], [Rule.parse(rule)])
            return f"Grant {added.id}: {as_code(added.label)} for {as_code(added.scope)}."
    return f"Not changed. {how}"
