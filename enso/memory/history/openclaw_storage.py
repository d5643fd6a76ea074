"""Where OpenClaw keeps a session's events: in a file of JSON Lines, or in its agent's database.

Older sessions and large events are compressed with Zstandard in either place.
"""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, cast

import apsw

from enso.core.loose_json import Record
from enso.memory.history import records
from enso.memory.history.files import File, damaged

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Session = tuple[str, Iterator[Record]]
_SQLITE = b"SQLite format 3\0"
_ZSTD = b"\x28\xb5\x2f\xfd"


def sessions(file: File) -> Iterator[Session]:
    """Yield each session's name and events. The events must be read before the next session."""
    with file.open() as stream:
        start = stream.read(len(_SQLITE))
        stream.seek(0)
        if start != _SQLITE:
            yield file.basename.partition(".")[0], _events(stream, file)
            return
        try:
            with _database(stream, file) as db:
                yield from _in_database(db, file)
        except apsw.Error as error:
            raise damaged(file.name, str(error)) from None


def _events(stream: IO[bytes], file: File) -> Iterator[Record]:
    is_compressed = stream.read(len(_ZSTD)) == _ZSTD
    stream.seek(0)
    if is_compressed:
        stream = cast(IO[bytes], zstd.ZstdFile(stream))
    try:
        yield from records.in_lines(stream, file)
    except (zstd.ZstdError, EOFError):
        file.faults[records.UNREADABLE] += 1


@contextmanager
def _database(stream: IO[bytes], file: File) -> Iterator[apsw.Connection]:
    """Open the database for reading. SQLite cannot read inside an archive, so that takes a copy."""
    with tempfile.TemporaryDirectory() as scratch:
        path = file.path
        if path is None:
            path = Path(scratch, "copy")
            _copy(stream, path)
            if file.log:
                with file.log.open() as log:
                    _copy(log, Path(scratch, "copy-wal"))
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(5000)
            db.pragma("trusted_schema", False)
            yield db


def _copy(stream: IO[bytes], path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)


def _in_database(db: apsw.Connection, file: File) -> Iterator[Session]:
    # A view is not accepted in a table's place, since its query might never end.
    tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    if ("transcript_events",) in tables:
        names = db.execute("SELECT DISTINCT session_id FROM transcript_events").fetchall()
        for number, (name,) in enumerate(names):
            file.done = file.size * number // len(names)
            yield str(name), _rows(db, str(name), file)
    if ("session_transcript_archives",) in tables:
        sql = """
            SELECT session_id, CAST(archive_blob AS BLOB) FROM session_transcript_archives
            WHERE archive_blob IS NOT NULL
        """
        for name, content in db.execute(sql):
            yield str(name), _events(io.BytesIO(content), file)


def _rows(db: apsw.Connection, session: str, file: File) -> Iterator[Record]:
    try:
        columns = db.execute("SELECT name FROM pragma_table_info('transcript_events')").fetchall()
        event = "coalesce(event_json, event_zstd)" if ("event_zstd",) in columns else "event_json"
        sql = f"""
            SELECT CAST({event} AS BLOB) FROM transcript_events WHERE session_id = ? ORDER BY seq
        """
        for (content,) in db.execute(sql, (session,)):
            yield from _events(io.BytesIO(content or b""), file)
    except apsw.Error as error:
        raise damaged(file.name, str(error)) from None
