"""Projects and the board, as a person uses them."""

import json

import apsw
import pytest

from enso.core.errors import EnsoError
from enso.settings.format import FORMAT
from enso.tasks.audit import audit
from enso.tasks.checks import is_protected
from enso.tasks.presets import scripts
from tests.tasks.shop import CHAT


@pytest.mark.slow
def test_the_commands_file_show_and_refuse(enso):
    enso.cli("project", "add", "blog", "--name", "Blog", "--stages", "draft:human, Approve:human")
    made = enso.json("task", "add", "Tea", "--project", "blog", "--body", "-", input="Hot.\r\n")
    assert (made["ref"], made["stage"], made["body"]) == ("BLOG-001", "draft", "Hot.")
    assert "enso serve" in made["warnings"][0]
    enso.serve()  # So far the service was down. From here on the commands go through it.
    enso.cli("task", "add", "Milk", "--project", "BLOG", "--after", "blog-1", "--priority", "2")
    assert enso.cli("task", "list").stdout.splitlines()[:5] == [
        "BLOG",
        "  draft (1)",
        "  ! BLOG-001  Tea",
        "  blocked (1)",
        "    BLOG-002  Milk  [priority 2; Waiting for BLOG-001.]",
    ]
    assert enso.json("task", "advance", "blog-2", "-m", "Now.", code=1)["error"] == (
        "Cannot advance BLOG-002: it is blocked. Waiting for BLOG-001. "
        "Possible instead: enso task block|resume|drop BLOG-002"
    )
    assert "--message" in enso.cli("task", "advance", "blog-1", code=1).stderr
    enso.cli("task", "ref", "blog-1", "https://example.com/tea")
    assert (
        enso.cli("task", "advance", "blog-1", "-m", "Read.").stdout == "BLOG-001 is in approve.\n"
    )
    page = enso.cli("task", "show", "blog-1").stdout
    assert "draft → approve (operator)\n    Read." in page
    assert "Refs: link https://example.com/tea" in page
    assert "No check has run" in enso.cli("workflow", "show", "blog-1").stdout


async def test_a_waiting_task_resumes_when_all_it_waits_for_is_done(enso, shop):
    async with enso.offline():
        await shop.project(["work"], repo=None)
        first, second = await shop.add(), await shop.add()
        third = await shop.add(after=[first, second], caller=CHAT)
        fourth = await shop.add(after=[third], caller=CHAT)
        with pytest.raises(EnsoError, match="circle"):
            await shop.move("block", first, after=[fourth])
        await shop.move("advance", first)
        assert shop.stages()[third] == "blocked"
        await shop.move("advance", second)
        assert shop.stages()[third] == "work"
        assert shop.notices() == []
        await shop.move("drop", third)
    assert "waiting for EN-003, which was cancelled" in shop.notices()[0][1]
    with pytest.raises(apsw.ConstraintError, match="append-only"):
        enso.sql("DELETE FROM _enso_task_events")


async def test_bad_input_is_refused_and_files_nothing(enso, shop):
    async with enso.offline():
        await shop.project(["work"], repo=None)
        for request, cause in (
            ({"title": " "}, "title needs"),
            ({"title": "x" * 201}, "has 201"),
            ({"after": ["EN-9"]}, "no task EN-009"),
            ({"after": ["nine"]}, "not a task reference"),
        ):
            with pytest.raises(EnsoError, match=cause):
                await shop.add(**request)
        with pytest.raises(EnsoError, match="not the top of a Git repository"):
            await enso.call("tasks.projects.add", key="X", name="X", repo=str(enso.user_home))
        with pytest.raises(EnsoError, match="already exists"):
            await enso.call("tasks.projects.add", key="en", name="Again")
        with pytest.raises(EnsoError, match="no repository"):
            await enso.call("tasks.workflow.init", key="EN", preset="dev")
    assert shop.stages() == {}


async def test_a_new_workflow_keeps_edited_jobs_and_strands_no_task(enso, shop):
    async with enso.offline() as env:
        await shop.project(["work", "review"])
        shop.agent("review", "my own way")
        await shop.add()
        made = await enso.call("tasks.workflow.init", key="EN", preset="dev", test="make test")
        assert made["jobs"] == ["en-plan", "en-implement", "en-review", "en-integrate"]
        assert "agent-review" in (enso.home.jobs / "en-review/JOB.md").read_text()
        assert (await shop.move("resume"))["stage"] == "plan"
        assert await env.db.read(audit, enso.home, env.config) == []
        enso.configure(projects={"EN": {"stages": ["other"]}})
        assert [each.message for each in await env.db.read(audit, enso.home, env.config)] == [
            "No job serves the stage other of EN",
            "EN has no stage plan, but 1 task in it",
        ]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"stages": ["done"]}, r"stages\[0\]: every project has done"),
        ({"stages": ["a", "a"]}, "each with its own name"),
        ({"stages": ["a:robot"]}, "not a stage name"),
        ({"stages": [{"name": "a", "integrate": True}]}, "needs the project to have a repo"),
        ({"stages": [{"name": "a", "return_to": "b"}, "b"]}, "not an earlier stage"),
        ({"stages": [{"name": "a", "human": True, "command": "x"}]}, "choose one"),
        ({"hooks": {"after:nowhere": "x"}}, "unknown hook"),
        ({"copy": ["../secret"]}, "not a path inside"),
        ({"base": "--force"}, "not a branch name"),
        ({"max_concurrency": 0}, "at least 1"),
    ],
)
def test_a_project_that_cannot_work_is_named_by_its_path(enso, change, problem):
    project = {"name": "Shop", "workspace": "default", "stages": ["work"]} | change
    with pytest.raises(EnsoError, match=rf"projects\.EN\..*{problem}"):
        FORMAT.validate(json.loads(enso.home.config.read_text()) | {"projects": {"EN": project}})


def test_protected_globs_and_the_scripts_that_a_check_runs():
    globs = ["Makefile", "/ci/", "tests/**", "**/*.cfg"]
    for path in ("Makefile", "sub/Makefile", "ci/a/run", "tests/a/b.py", "x.cfg", "a/x.cfg"):
        assert is_protected(path, globs)
    for path in ("Makefile.md", "src/ci/run", "src/tests/a.py", "cities"):
        assert not is_protected(path, globs)
    command = "CI=1 ./lint src && bash -e 'ci/test.sh' app.py; python -m pytest; /bin/true"
    assert scripts(command) == ["lint", "ci/test.sh"]
