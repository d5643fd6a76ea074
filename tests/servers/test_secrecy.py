import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.servers.secrecy import Secrets

TOKENS = st.text('abcXYZ019 /+=&"é-_', min_size=8, max_size=40).filter(lambda x: len(set(x)) > 5)


@settings(derandomize=True, max_examples=60)
@given(TOKENS, st.binary(max_size=5), st.binary(max_size=5))
def test_no_usual_encoding_brings_a_secret_through(token, before, after):
    secrets = Secrets([token])
    data = token.encode()
    for spelling in (token, json.dumps(token), quote(token), quote_plus(token), data.hex()):
        assert "[redacted]" in secrets.hidden_in(f"<{spelling}>")
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        shown = secrets.hidden_in(encode(before + data + after).decode())
        assert "[redacted]" in shown
        assert len(shown.replace("[redacted]", "")) <= (len(before) + len(after) + 4) * 4 // 3 + 2


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("The PIN is 4711.", "The PIN is [redacted]."),
        ('{"pin":"4711"}', '{"pin":"[redacted]"}'),
        ("DOOR_PIN_4711", "DOOR_PIN_[redacted]"),
        ("Basic NDcxMQ==", "Basic [redacted]=="),
        ("Order 1047119", "Order 1047119"),
    ],
)
def test_a_short_secret_is_hidden_where_it_stands_alone(said, shown):
    assert Secrets(["4711"]).hidden_in({"text": said}) == {"text": shown}


def test_a_short_secret_given_as_a_number_is_hidden_too():
    assert Secrets(["4711"]).hidden_in({"pin": 4711, "n": 3}) == {"pin": "[redacted]", "n": 3}


def test_a_picture_loses_a_token_but_not_bytes_that_only_look_like_a_short_secret():
    data = base64.b64encode(b"\x89PNG\0 4711 \xfftoken-of-mine").decode()
    shown = Secrets(["4711", "token-of-mine"]).hidden_in({"type": "image", "data": data})
    assert base64.b64decode(shown["data"]) == b"\x89PNG\0 4711 \xff[redacted]"
