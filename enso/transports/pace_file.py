"""The file that tells the next process how much each chat has just been sent.

It maps a chat to the time, in seconds since the epoch, at which its messages so far stop counting
against its rate. Losing the file risks only a 429, so a fault in it is never an error.
"""

import json
import logging
import time
from pathlib import Path

from enso.core.errors import EnsoError
from enso.core.files import read_text

log = logging.getLogger(__name__)


def load_recovery(path: Path) -> dict[str, float]:
    """The seconds that each chat still needs to recover. Chats that need none are left out."""
    now = time.time()
    try:
        recovered_at = json.loads(read_text(path))
        return {chat: at - now for chat, at in recovered_at.items() if at > now}
    except (EnsoError, ValueError, TypeError, AttributeError) as error:
        log.debug("No paces are carried over: %s", error)
        return {}


def save_recovery(path: Path, recovery: dict[str, float]) -> None:
    """Replace the file. It is not synced, as it need only outlast the process, not the machine."""
    now = time.time()
    recovered_at = {chat: now + seconds for chat, seconds in recovery.items() if seconds > 0}
    draft = path.with_suffix(".draft")
    try:
        draft.write_text(json.dumps(recovered_at))
        draft.replace(path)
    except OSError as error:
        log.debug("The paces were not saved: %s", error)
