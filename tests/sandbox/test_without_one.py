"""On a machine where no sandbox can work, nothing runs unasked."""

import os
import sys
from pathlib import Path

import pytest

from tests.tasks.shop import Shop

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS always has a sandbox")


@pytest.fixture(params=["missing", "broken", "leaky"])
def machine(enso, request):
    """A PATH on which bubblewrap is missing, fails to start, or hides nothing."""
    tools = enso.user_home / "tools"
    tools.mkdir()
    for name in os.listdir("/usr/bin"):
        if name not in ("bwrap", "socat"):
            (tools / name).symlink_to(Path("/usr/bin", name))
    bodies = {
        "broken": "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
        "leaky": 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"',
    }
    if request.param in bodies:
        for name in ("bwrap", "socat"):
            (tools / name).symlink_to(enso.script(name, bodies[request.param]))
    enso.environ["PATH"] = str(tools)
    enso.configure(agent={"sandbox": True})
    return request.param


def test_claude_code_still_answers_and_asks_and_the_doctor_has_the_fix(enso, machine):
    enso.cli("grant", "add", "shell:touch")
    assert enso.cli("chat", "ASK: touch ran").stdout == "denied\n"
    assert not (enso.home.workspace("default") / "ran").exists()
    findings = enso.json("doctor", code=1)["findings"]
    (finding,) = (each for each in findings if each["area"] == "sandbox")
    assert finding["level"] == "error"
    assert ("install bubblewrap" in finding["fix"]) == (machine == "missing")


@pytest.mark.parametrize("machine", ["missing"], indirect=True)
@pytest.mark.slow
def test_other_clis_guests_and_checks_are_refused_with_the_fix(enso, machine):
    shop = Shop(enso)
    stages = [{"name": "build", "command": f"echo ran > {shop.log}"}]
    project = {"name": "Shop", "workspace": "default", "repo": str(shop.repo), "stages": stages}
    enso.cli("workspace", "create", "family")
    enso.configure(projects={"EN": project}, workspaces={"family": {"guests": []}})
    enso.cli("project", "sync", "EN")
    enso.cli("task", "add", "Build", "--project", "EN")
    refusals = [
        enso.cli("job", "run", "en-build", code=1),
        enso.cli("chat", "--workspace", "family", "hello", code=1),
    ]
    enso.configure(defaults={"provider": "grok"}, providers={"grok": {"path": "/bin/true"}})
    refusals.append(enso.cli("chat", "hello", code=1))
    assert ["install bubblewrap" in each.stdout + each.stderr for each in refusals] == [True] * 3
    assert (enso.calls(), shop.log.read_text()) == ([], "")
