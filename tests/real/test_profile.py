"""What a real CLI is told of the person, on a new home's defaults."""

import json

import pytest

from tests.real.person import Person, enso_tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


def test_one_call_pins_a_fact_and_a_new_session_has_it_until_it_is_forgotten(real):
    def sent_in_a_new_session(text):
        person.ask("/new")
        earlier = len(real.model.requests)
        person.ask(f"{text}\nSAY: Done.")
        return json.dumps(real.model.requests[earlier:])

    real.start_anew()
    person = Person(real)
    note = {"id": "food", "topic": "Food", "summary": "Prawns make them ill.", "pinned": True}
    assert "revision" in person.ask(enso_tool(real, "memory_save", **note))
    person.ask("My dentist is on Calder Street.\nSAY: Noted.")

    assert "Prawns make them ill." in sent_in_a_new_session("Any ideas for dinner?")
    assert "Calder Street" in sent_in_a_new_session("Which street is my dentist on?")
    person.ask("/memory forget 1")
    assert "Prawns make them ill." not in sent_in_a_new_session("Any ideas for lunch?")
    assert real.sql("SELECT 1 FROM _enso_outbox WHERE kind = 'question'") == []
