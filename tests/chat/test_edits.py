"""Editing a message, on each platform."""

import pytest

from enso.chat import edits, inbox, store
from enso.core.place import DIRECT, Origin
from enso.settings.format import config_source
from enso.store.schema import blank
from enso.transports.base import Incoming
from tests.support.harness import eventually
from tests.support.places import GROUPS, serving

ORIGIN = Origin("telegram", "42", "Owner", "42", DIRECT)


@pytest.mark.parametrize("platform", GROUPS)
async def test_an_edit_changes_a_queued_message_and_a_late_one_gets_a_note(enso, platform):
    async with serving(enso, platform) as chat:
        first = chat.say("RUN: while [ ! -e go ]; do sleep 0.02; done; echo first")
        await eventually(enso.calls)
        second = chat.say("SAY: for three")
        chat.change(second, "SAY: for four")
        chat.change(first, "SAY: never")
        await eventually(lambda: edits.TOO_LATE in chat.replies())
        (enso.home.workspace("default") / "go").touch()
        await eventually(lambda: len(chat.replies()) == 3)
        assert chat.replies() == [edits.TOO_LATE, "first", "for four"]


@pytest.mark.parametrize(
    ("sent", "more_ids", "edited", "kept", "note"),
    [
        ("/plan a", [], "b", "/plan b", None),
        ("/steer a", [], "/steer b", "b", None),
        ("/repo shpo", [], "/repo shop", "/repo shop", None),
        ("a", [], "/restart", "a", edits.NOT_APPLIED),
        ("a long paste", ["2"], "a short", "a long paste", edits.NOT_APPLIED),
        (
            "a",
            [],
            "http://127.0.0.1:8765/oauth/a1/callback?code=abc&state=def",
            "a",
            edits.NOT_APPLIED,
        ),
        ("/help", [], "/help", "/help", None),
    ],
)
def test_an_edit_neither_makes_a_command_nor_loses_a_piece(
    enso, sent, more_ids, edited, kept, note
):
    db = blank()
    message = Incoming(ORIGIN, "1", "1", sent, more_ids=more_ids)
    inbox.admit(db, message, "default", config_source(enso.home).current(), "/")
    db.execute("DELETE FROM _enso_outbox")
    for _ in range(2):  # A platform may deliver it again.
        edits.apply(db, Incoming(ORIGIN, "1", "1", edited), "default", "/")
    assert store.find_turn(db, message.identity).message.text == kept
    assert [text for (text,) in db.execute("SELECT text FROM _enso_outbox")] == [note] * bool(note)
