from contextlib import suppress

import psutil
import pytest


@pytest.fixture
def manager(enso, monkeypatch):
    """Stand-ins for both service managers, first on the PATH. Yields their list of calls."""
    enso.add_service_managers()
    enso.environ["PATH"] = f"{enso.user_home / 'bin'}:{enso.environ['PATH']}"
    monkeypatch.setenv("PATH", enso.environ["PATH"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    state = enso.user_home / "manager"
    yield lambda: (state / "calls").read_text().splitlines()
    for record in state.glob("*.pid"):
        with suppress(psutil.Error):
            process = psutil.Process(int(record.read_text()))
            if process.environ().get("HOME") == str(enso.user_home):
                process.kill()
