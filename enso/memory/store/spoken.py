"""The languages that the owner speaks, and keeping the index in them."""

import apsw

from enso.config.model import Config
from enso.memory import languages
from enso.memory.store import index
from enso.store.marks import get_mark, set_mark

_SEEN = "memory:spoken"


def wanted(db: apsw.Connection, config: Config) -> list[str]:
    """Those of the setting, or else the machine's and all that the owner has been seen to use."""
    if config.memory.languages is not None:
        return languages.besides_english(config.memory.languages)
    return languages.besides_english([languages.of_machine(), *_seen(db)])


def is_new(db: apsw.Connection, name: str) -> bool:
    return not set(languages.besides_english([name])).issubset(_seen(db))


def notice(db: apsw.Connection, *names: str) -> None:
    """Add to the owner's languages.

    None is ever dropped, or a service and a shell with different locales would take turns to
    rebuild the index.
    """
    set_mark(db, _SEEN, " ".join(languages.besides_english([*names, *_seen(db)])))


def is_indexed(db: apsw.Connection, config: Config) -> bool:
    return index.is_current(db) and index.languages_of(db) == wanted(db, config)


def index_some(db: apsw.Connection, config: Config) -> None:
    """Do one step of bringing the index up to date."""
    notice(db, languages.of_machine())
    index.set_languages(db, wanted(db, config))
    index.rebuild_some(db)


def _seen(db: apsw.Connection) -> list[str]:
    return (get_mark(db, _SEEN) or "").split()
