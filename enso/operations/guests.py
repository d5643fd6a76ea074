"""What may be done through Enso from a workspace for guests. Whatever is not listed is refused."""

from enso.core.errors import EnsoError

# Each of these keeps to the caller's workspace by itself, or asks the owner.
_OPERATIONS = {
    "authority": ("use_path",),
    "beats": (
        *("create", "remind", "update", "list", "show", "history", "check"),
        *("done", "snooze", "pause", "resume", "cancel", "complete"),
        *("wait", "note", "action", "action_result"),
    ),
    "knowledge": ("list", "search", "show", "create", "update", "move"),
    "memory": ("search", "show", "correct", "forget"),
    "memory.notes": ("save", "read", "forget"),
    "memory.recall": ("search",),
    "outbox": ("send", "attach"),
    "skills": ("list", "show"),
    "tools": ("list", "call"),
}
# A button is performed as the owner, so a guest may press only those that concern their own chat.
BUTTONS = ("beats.done", "beats.snooze", "runs.continuations.cancel")


def is_open_to_guests(operation: str) -> bool:
    package, _, name = operation.rpartition(".")
    return name in _OPERATIONS.get(package, ())


def closed_to_guests() -> EnsoError:
    return EnsoError(
        "That is not open to a workspace for guests.",
        hint="This one has its own memory, notes, reminders and beats. The rest is the owner's.",
    )
