"""What was said earlier in a thread, for an agent that has not seen it."""

from collections.abc import Callable

from enso.core.text import as_data, one_line
from enso.transports.slack import inbound
from enso.transports.slack.api import Json

NOTE = "enso_note"
MAX_MESSAGES = 40
MAX_TEXT = 4000


def unseen(
    earlier: list[Json], bot: str, was_request: Callable[[Json], bool], *, fresh: bool, direct: bool
) -> list[Json]:
    """A fresh session has seen nothing; any other, all up to its last request and its own words."""
    said = [m for m in earlier if m.get("metadata", {}).get("event_type") != NOTE]
    requests = [at for at, message in enumerate(said) if was_request(message)]
    if fresh or not requests:
        return said
    # One session serves a whole DM, so the root is what tells it which thread this is.
    return said[:direct] + [m for m in said[requests[-1] + 1 :] if m.get("user") != bot]


def shown(messages: list[Json]) -> list[Json]:
    """The first, which sets the subject, and the latest."""
    return messages[:1] + messages[1:][1 - MAX_MESSAGES :]


def transcript(messages: list[Json], name_of: Callable[[str], str]) -> str:
    if not messages:
        return ""
    left_out = len(messages) - len(shown(messages))
    more = f" ({left_out} more are left out; see `enso slack thread`)" if left_out else ""
    lines = [f"Earlier in this thread{more}:"]
    for message in shown(messages):
        text = text_of(message, name_of)
        # Indented under its author, so that no one can write a line in another's name.
        lines += (
            f"{author(message, name_of)}:",
            as_data(text[:MAX_TEXT] + " …" * (len(text) > MAX_TEXT)),
        )
    return "\n".join(lines)


def author(message: Json, name_of: Callable[[str], str]) -> str:
    app = message.get("username") or message.get("bot_profile", {}).get("name") or ""
    user = message.get("user", "")
    return one_line(f"{name_of(user) or app} ({user or 'an app'})")


def text_of(message: Json, name_of: Callable[[str], str]) -> str:
    files = (f"(File: {each.name})" for each in inbound.attachments(message))
    pieces = (message.get("text"), inbound.quoted(message), *files)
    return inbound.readable("\n".join(filter(None, pieces)), name_of)
