"""The command `grants`."""

import re

import apsw

from enso.authority import store as grant_store
from enso.authority.model import Grant, scope_in_words
from enso.authority.rules import Rule
from enso.chat.commands.base import Command, prefix_of
from enso.chat.model import ChatTurn, scopes_of
from enso.config.model import Config
from enso.core.wording import as_text


@Command(
    "grants", "list what agents may do without asking, or add or revoke a rule", takes_words=True
)
def grants(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{prefix_of(turn)}grants"
    how = f"Send `{name} revoke ID` to take one back, or `{name} add RULE` to add one here."
    match turn.message.text.split(maxsplit=2)[1:]:
        case []:
            lines = [f"- {each.id}: {_in_words(each)}" for each in grant_store.list_grants(db)]
            return "\n".join([*(lines or ["There are no grants."]), "", how])
        case [verb, id] if verb.lower() == "revoke" and re.fullmatch(r"[0-9]{1,18}", id.strip()):
            return f"Revoked: {_in_words(grant_store.revoke(db, int(id)))}."
        case [verb, rule] if verb.lower() == "add":
            (added,) = grant_store.add(db, scopes_of(turn)[0], [Rule.parse(rule)])
            return f"Grant {added.id}: {_in_words(added)}."
    return f"Not changed. {how}"


def _in_words(grant: Grant) -> str:
    rule = Rule.parse(grant.rule, exact=grant.exact)
    return f"{as_text(rule.meaning)}, for {as_text(scope_in_words(grant.scope))}"
