"""Real CLIs in their safe modes, working in a worktree outside their workspace."""

import json

import pytest

from tests.support.harness import until
from tests.tasks.shop import Shop, path_of

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
ADVANCE = "RUN: enso task advance EN-001 --commit --message Done"
STOP = ""


def edit(real, shop, name):
    """An order to write a file in the way that the CLI's safe mode allows."""
    path = str(shop.worktree() / name)
    if real.provider == "claude":
        return f"TOOL: Write {json.dumps({'file_path': path, 'content': 'new'})}"
    if real.provider == "opencode":
        return f"TOOL: edit {json.dumps({'filePath': path, 'oldString': '', 'newString': 'new'})}"
    return f"RUN: touch '{path}'"


def direct(real, stage, opening, *orders):
    """The scripted model obeys one order a turn, so a postrun gives it each next one."""
    job = real.home.jobs / f"en-{stage}/JOB.md"
    job.with_name("orders").write_text("".join(f"{order}\n" for order in orders))
    job.with_name("next.sh").write_text(
        'order=$(head -1 orders); sed -i 1d orders; [ "$order" ] || exit 0\n'
        'printf "%s" "$order"; exit 10\n'
    )
    header = "---\npostrun: next.sh\nmax_followups: 5\n"
    job.write_text(job.read_text().replace("---\n", header, 1) + f"\n{opening}\n")


def project(real):
    real.use(bypass=False)
    shop = Shop(real)
    real.cli("project", "add", "EN", "--name", "Shop", "--repo", shop.repo)
    return shop


def see_through(real):
    """File a task and wait for its end. Each step has the whole patience to itself."""

    def progress():
        turns = "(SELECT count(*) FROM _enso_attempts)"
        return real.sql(f"SELECT stage, updated_at, {turns} FROM _enso_tasks")[0]

    real.serve()
    real.cli("task", "add", "Add coffee", "--project", "EN")
    while (before := progress())[0] not in ("done", "blocked"):
        until(lambda: progress() != before)
    assert before[0] == "done", real.sql("SELECT output, error FROM _enso_attempts")
    return real.json("task", "show", "EN-001")


def test_an_agent_has_its_context_and_can_edit_and_commit(real):
    shop = project(real)
    (real.home.workspace("default") / "AGENTS.md").write_text("The workspace word is heron.")
    if real.provider == "opencode":  # As docs/workflows.md tells its users to.
        file = real.user_home / ".config/opencode/opencode.json"
        allowed = {"permission": {"external_directory": {f"{shop.repo}/*": "allow"}}}
        file.write_text(json.dumps(json.loads(file.read_text()) | allowed))
    direct(real, "work", edit(real, shop, "coffee.txt"), ADVANCE)
    see_through(real)
    assert shop.git("diff", "--name-only", "main", "enso/EN-001") == "coffee.txt"
    seen = json.dumps(real.model.requests[0])
    for expected in ("You are Enso", "heron", "enso-tasks", "Add coffee"):
        assert expected in seen


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_the_dev_preset_repairs_returns_and_lands(real):
    shop = project(real)
    shop.commit("check.sh", "ls coffee.txt\n")
    real.cli("workflow", "init", "EN", "--preset", "dev", "--test", "sh check.sh")
    coffee, milk = edit(real, shop, "coffee.txt"), edit(real, shop, "milk.txt")
    direct(real, "plan", ADVANCE)
    direct(real, "implement", ADVANCE, STOP, coffee, ADVANCE, STOP, milk, ADVANCE)
    direct(real, "review", ADVANCE, "RUN: enso task return EN-001 --message Milk")
    task = see_through(real)
    assert path_of(task) == ["implement", "review", "implement", "review", "integrate", "done"]
    assert (shop.repo / "coffee.txt").exists()
    assert (shop.repo / "milk.txt").exists()
    assert "cannot access 'coffee.txt'" in json.dumps(real.model.requests)
