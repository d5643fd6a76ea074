"""The doctor's question to each real CLI that can say whether it is signed in."""

import pytest

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


@pytest.mark.parametrize("real", ["claude", "codex", "grok"], indirect=True)
def test_a_cli_with_a_key_passes_and_one_without_is_named(real):
    real.start_anew()
    assert real.json("doctor")["ok"]
    real.environ.pop("ANTHROPIC_API_KEY", None)
    for settings in real.user_home.glob(".*/config.toml"):
        settings.unlink()
    assert "is not signed in" in real.json("doctor", code=1)["error"]
