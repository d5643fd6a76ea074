import pytest

from enso.providers.failures import classify
from enso.providers.model import Failed


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("You're out of extra usage · resets 3pm", "rate_limit"),
        ("Your workspace is out of credits.", "rate_limit"),
        ("Usage limit reached for this API key", "rate_limit"),
        ("Login expired · Please run /login", "signed_out"),
        ("Login expired", "signed_out"),
        ("API Error: Unable to connect to API (ECONNRESET)", "outage"),
        ("Selected model is at capacity.", "outage"),
        ("stream disconnected before completion", "outage"),
        ("unexpected status 503 from the gateway", "outage"),
        ("Codex ran out of room in the model's context window.", "unusable_session"),
        ("No conversation found with session ID: 1", "unknown_session"),
        ("line 429 of main.py does not parse", "other"),
    ],
)
def test_a_failure_is_named_by_its_words_when_there_is_nothing_else(words, kind):
    assert classify(Failed(words)) == kind


def test_a_field_counts_before_a_status_and_a_status_before_the_words():
    assert classify(Failed("not logged in", status=529)) == "outage"
    assert classify(Failed("not logged in", status=529), "rate_limit") == "rate_limit"
    assert classify(Failed("overloaded", "signed_out", 529), "rate_limit") == "signed_out"
