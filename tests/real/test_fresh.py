import json

import pytest

pytestmark = pytest.mark.real


@pytest.mark.parametrize("real", ["claude", "grok"], indirect=True)
def test_a_rested_session_is_replaced_once_it_has_read_much(real):
    real.use(bypass=True)
    (real.home.workspace("default") / "page").write_text("an otter swims by\n" * 680)

    def after_a_rest(text):
        real.sql("UPDATE _enso_known_sessions SET updated_at = 0")
        real.cli("chat", text)
        return real.sql("SELECT count(*) FROM _enso_known_sessions")

    real.cli("chat", "RUN: head -c 99 page")
    assert after_a_rest("RUN: cat page") == [(1,)]
    assert after_a_rest("SAY: good morning") == [(2,)]
    assert "Recent exchanges" in json.dumps(real.model.requests[-1])
