"""Finding, reading and changing the owner's tables."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import apsw
import trio
from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.history.keeping import doer_of
from enso.operations import ROUTINE, Change, Env, Named, operation, with_consent
from enso.store.schema import open_reader
from enso.tables import keeper, store
from enso.tables.model import Executed, Rows, Schema, Table

R = TypeVar("R")
MAX_DESCRIPTION = 4000
MAX_ROWS = 100_000
LONGEST_QUERY = 60
LONGEST_EXEC = 30  # Every other write, a new message's included, waits behind it.


@frozen
class ListTables:
    all: bool = False


@frozen
class Register:
    name: str
    description: str
    title: str = ""
    sql: str = ""


@frozen
class Exec:
    sql: str
    params: Any = None
    timeout: float = store.DEADLINE


@frozen
class Query(Exec):
    limit: int = store.ROWS


@operation("tables.list", effect=ROUTINE)
async def list_tables(request: ListTables, env: Env) -> list[Table]:
    tables = await env.db.read(store.list_tables)
    return [table for table in tables if table.registered or request.all]


@operation("tables.schema", effect=ROUTINE)
async def schema(request: Named, env: Env) -> Schema:
    return await env.db.read(store.describe, request.name)


@operation("tables.register", effect=ROUTINE)
async def register(request: Register, env: Env) -> Table:
    title = request.title.strip()
    description = request.description.strip()
    if not description:
        raise EnsoError("A table needs a description: it is how an agent knows what it holds.")
    check_size("The title and description", len(f"{title}{description}".encode()), MAX_DESCRIPTION)
    _check(Exec(request.sql), LONGEST_EXEC)
    how = (request.name, title, description, request.sql)
    return await write_undoably(env, lambda db: store.register(db, *how), request.sql)


@operation("tables.unregister", effect=ROUTINE)
async def unregister(request: Named, env: Env) -> Named:
    if not await write_undoably(env, lambda db: store.unregister(db, request.name)):
        raise EnsoError(f"{request.name} is not registered.", hint="See: enso table list")
    return request


@operation("tables.query", effect=ROUTINE)
async def query(request: Query, env: Env) -> Rows:
    """Run a query on a connection of its own, so that it cannot use up the service's readers."""
    _check(request, LONGEST_QUERY)
    if not 0 < request.limit <= MAX_ROWS:
        raise EnsoError(f"The limit must be between 1 and {MAX_ROWS:,} rows.")

    def read() -> Rows:
        with closing(open_reader(env.home.db)) as db:
            return store.query(db, request.sql, request.params, request.limit, request.timeout)

    return await trio.to_thread.run_sync(read)


@operation("tables.exec", effect=ROUTINE)
async def execute(request: Exec, env: Env) -> Executed:
    _check(request, LONGEST_EXEC)
    how = (request.sql, request.params, request.timeout)
    return await write_undoably(env, lambda db: store.execute(db, *how), request.sql)


async def write_undoably(
    env: Env, work: Callable[[apsw.Connection], R], sql: str = "", action: str = "Run this SQL."
) -> R:
    """Do the work so that it can be undone or, if that would take too much, with consent."""
    doer = await doer_of(env)

    def kept(db: apsw.Connection) -> R:
        with keeper.changing(db, doer, sql):
            return work(db)

    with _deferred_constraints():
        with suppress(keeper.CannotKeep):
            return await env.db.write_alone(kept)
        text = f"{action} It changes too much to keep, so it cannot be undone:\n{sql}"
        change = Change(text, lasting="SQL that changed too much to keep")
        return await with_consent([change], lambda _: env.db.write_alone(work), env)


@contextmanager
def _deferred_constraints() -> Iterator[None]:
    """Report a deferred constraint, which fails only at the commit, as an ordinary error."""
    try:
        yield
    except apsw.ConstraintError as error:
        raise EnsoError(f"SQLite refused it: {error}") from None


def _check(request: Exec, longest: int) -> None:
    check_size("The SQL", len(request.sql.encode()))
    if "\0" in request.sql:
        raise EnsoError("The SQL holds a NUL character.", hint="Save it as UTF-8.")
    if not isinstance(request.params, list | dict | None):
        raise EnsoError("The parameters must be a JSON array for ?, or an object for :name.")
    if not 0 < request.timeout <= longest:
        raise EnsoError(f"The timeout must be above 0 and at most {longest} seconds.")
