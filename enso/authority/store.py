"""The SQL of grants."""

import re
from collections.abc import Iterable, Sequence

import apsw

from enso.authority.model import Grant
from enso.authority.rules import Rule
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.store import fetch, fetch_one, scalar


def add(db: apsw.Connection, scope: str, rules: Iterable[Rule]) -> list[Grant]:
    """Store the rules. One that is there already keeps its id."""
    sql = """
        INSERT INTO _enso_grants (scope, rule, exact, created_at) VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET exact = excluded.exact RETURNING *
    """
    return [fetch(db, Grant, sql, (scope, str(rule), rule.exact, now()))[0] for rule in rules]


def list_grants(db: apsw.Connection, scopes: Sequence[str] | None = None) -> list[Grant]:
    sql = """
        SELECT * FROM _enso_grants
        WHERE ?1 IS NULL OR scope IN (SELECT value FROM json_each(?1)) ORDER BY id
    """
    return fetch(db, Grant, sql, (None if scopes is None else list(scopes),))


def rules_for(db: apsw.Connection, scopes: Sequence[str]) -> list[Rule]:
    return [Rule.parse(grant.rule, exact=grant.exact) for grant in list_grants(db, scopes)]


def revoke(db: apsw.Connection, id: int) -> Grant:
    grant = fetch_one(db, Grant, "DELETE FROM _enso_grants WHERE id = ? RETURNING *", (id,))
    if grant is None:
        raise EnsoError(f"There is no grant {id}.", hint="See them: enso grant list")
    return grant


def revoke_scope(db: apsw.Connection, scope: str) -> None:
    db.execute("DELETE FROM _enso_grants WHERE scope = ?", (scope,))


def revoke_tools_of(db: apsw.Connection, server: str) -> None:
    db.execute("DELETE FROM _enso_grants WHERE instr(rule, ?) = 1", (f"tool:{server}.",))


def beat_number(text: str) -> int | None:
    """The number in a beat's reference as people type it: HB-001, hb1 or 1."""
    found = re.fullmatch(r"(?i)(?:hb-?)?([0-9]{1,15})", text.strip())
    if found is None:
        return None
    return int(found[1])


def beat_ref(db: apsw.Connection, text: str) -> str:
    """The reference of a beat that must exist, or its grant would go to a later one."""
    number = beat_number(text)
    if number is None:
        raise EnsoError(f"{text[:80]!r} is not a beat.", hint="They look like HB-001.")
    ref: str | None = scalar(db, "SELECT ref FROM _enso_beats WHERE id = ?", (number,))
    if ref is None:
        raise EnsoError(f"There is no beat {text[:40]}.", hint="See: enso heartbeat list")
    return ref
