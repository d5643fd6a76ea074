"""Keeping the two full-text indexes: adding, removing, erasing what was removed, rebuilding."""

import zlib
from collections.abc import Iterable

import apsw

from enso.memory import languages, words
from enso.memory.model import Message, NewMessage, Summary
from enso.store import fetch, scalar
from enso.store.marks import get_mark, remove_mark, set_mark

MESSAGES, SUMMARIES = "_enso_messages_index", "_enso_summaries_index"
MERGE_PAGES = 200
REBUILD_ROWS = 500
_VERSION, _UNINDEXED = "memory:index", "memory:unindexed"
_LANGUAGES, _STEMMER = "memory:languages", "memory:stemmer"


def label(field: str, value: str) -> str:
    """A token that no text yields, so that the index itself can narrow a search.

    It only saves work: what is returned is always checked against the rows.
    """
    return f"§{zlib.crc32(f'{field}:{value}'.encode())}"


def prefix(workspace: str) -> str:
    """Starts each token of a workspace's messages, and alone marks all of them.

    A search then reads only its own workspaces' lists. Intersecting each with a list of all the
    workspace's messages would cost more than the rest of the search.
    """
    return label("workspace", workspace) + "§"


def message_tokens(message: NewMessage, of_text: Iterable[str]) -> str:
    fields = ("conversation", "transport", "channel")
    places = [label(name, value) for name in fields if (value := getattr(message, name))]
    senders = (label("sender", word) for word in words.tokens(message.sender))
    own = f" {prefix(message.workspace)}".join(["", "", *senders, *dict.fromkeys(of_text)])
    return " ".join(places) + own


def languages_of(db: apsw.Connection) -> list[str]:
    """The languages that the indexes are stemmed in, besides English."""
    return (get_mark(db, _LANGUAGES) or "").split()


def set_languages(db: apsw.Connection, codes: list[str]) -> None:
    """Begin a rebuild, unless these are the languages already."""
    if codes != languages_of(db):
        set_mark(db, _LANGUAGES, " ".join(codes))
        _start_over(db)


def add_messages(db: apsw.Connection, rows: list[tuple[int, NewMessage, str]]) -> None:
    """Each row has a message's id, the message and its `message_tokens`."""
    spoken = languages_of(db)
    _add(db, MESSAGES, [(id, _with_stems(db, said, own, spoken)) for id, said, own in rows])


def remove_message(db: apsw.Connection, message: Message) -> None:
    first, last = _unindexed(db) or (1, 0)
    if _is_cut_alike(db) and not first <= message.id <= last:
        own = message_tokens(message, words.tokens(message.text))
        _remove(db, MESSAGES, message.id, _with_stems(db, message, own, languages_of(db)))


def add_summary(db: apsw.Connection, summary: Summary) -> None:
    _add(db, SUMMARIES, [(summary.id, _summary_tokens(db, summary))])


def remove_summary(db: apsw.Connection, summary: Summary) -> None:
    if _is_cut_alike(db):  # Otherwise the whole index is about to be emptied.
        _remove(db, SUMMARIES, summary.id, _summary_tokens(db, summary))


def _with_stems(db: apsw.Connection, said: NewMessage, own: str, spoken: list[str]) -> str:
    return f" {prefix(said.workspace)}".join([own, *_stems(db, said.text, spoken)])


def _summary_tokens(db: apsw.Connection, of: Summary) -> str:
    text = "\n".join([of.topic, of.topic, of.summary, *of.cues])  # The topic counts double.
    return " ".join([*words.tokens(text), *_stems(db, text, languages_of(db))])


def _stems(db: apsw.Connection, text: str, spoken: list[str]) -> list[str]:
    """Stem a text, and note which release of the stemmers the index now depends on."""
    stems = languages.stem_tokens(text, spoken)
    if stems:
        _mark_once(db, _STEMMER, languages.stemmer_version())
    return stems


def _mark_once(db: apsw.Connection, name: str, value: str) -> None:
    db.execute("INSERT OR IGNORE INTO _enso_marks VALUES (?, ?)", (name, value))


def _add(db: apsw.Connection, index: str, rows: list[tuple[int, str]]) -> None:
    _mark_once(db, _VERSION, words.VERSION)
    db.executemany(f"INSERT INTO {index} (rowid, tokens) VALUES (?, ?)", rows)


def _remove(db: apsw.Connection, index: str, id: int, tokens: str) -> None:
    """Stop finding a row. Its words stay in the file until the index has been merged."""
    sql = f"INSERT INTO {index} ({index}, rowid, tokens) VALUES ('delete', ?, ?)"
    db.execute(sql, (id, tokens))


def start_merge(db: apsw.Connection, index: str) -> None:
    """Begin merging the whole index into one segment. Two such merges erase what was removed.

    One is not enough: FTS5 keeps a removed row's words, as markers, when the segments that it
    merges all lie on one level. The first merge leaves a single segment, which the padding makes
    longer than a page, so that the one-page segment added for the second lies on another level.
    """
    if not scalar(db, f"SELECT 1 FROM {index} WHERE rowid = 0"):
        _add(db, index, [(0, " ".join(f"§{number}{'x' * 200}" for number in range(50)))])
    _add(db, index, [(-1, "§")])
    _remove(db, index, -1, "§")
    db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", (-MERGE_PAGES,))


def merge_some(db: apsw.Connection, index: str) -> bool:
    """Carry on merging, and say whether there may be more to do."""
    before = db.total_changes()
    db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", (MERGE_PAGES,))
    return db.total_changes() - before > 1


def is_current(db: apsw.Connection) -> bool:
    return _is_cut_alike(db) and not _unindexed(db)


def _is_cut_alike(db: apsw.Connection) -> bool:
    """Whether a text would still yield the tokens that it was indexed with."""
    stemmer = get_mark(db, _STEMMER)
    if stemmer is not None and stemmer != languages.stemmer_version():
        return False
    return get_mark(db, _VERSION) in (None, words.VERSION)


def rebuild_some(db: apsw.Connection) -> None:
    """Index one batch of the rebuild. Messages that arrive meanwhile are indexed as usual."""
    if not _is_cut_alike(db):
        _start_over(db)
    first, last = _unindexed(db) or (1, 0)
    sql = "SELECT * FROM _enso_messages WHERE id BETWEEN ? AND ? AND workspace IS NOT NULL"
    some = fetch(db, Message, sql, (first, min(last, first + REBUILD_ROWS - 1)))
    add_messages(db, [(row.id, row, message_tokens(row, words.tokens(row.text))) for row in some])
    first += REBUILD_ROWS
    set_mark(db, _UNINDEXED, f"{first} {last}" if first <= last else "")


def _start_over(db: apsw.Connection) -> None:
    for index in (MESSAGES, SUMMARIES):
        db.execute(f"INSERT INTO {index} ({index}) VALUES ('delete-all')")
    set_mark(db, _VERSION, words.VERSION)
    remove_mark(db, _STEMMER)
    sql = "SELECT *, '[]' AS source_messages FROM _enso_summaries WHERE workspace IS NOT NULL"
    for summary in fetch(db, Summary, sql):
        add_summary(db, summary)
    set_mark(db, _UNINDEXED, f"1 {scalar(db, 'SELECT max(id) FROM _enso_messages') or 0}")


def _unindexed(db: apsw.Connection) -> list[int]:
    """The first and last id still to be indexed, if a rebuild is under way."""
    return [int(id) for id in (get_mark(db, _UNINDEXED) or "").split()]
