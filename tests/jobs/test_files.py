import pytest

from enso.core.errors import EnsoError
from enso.jobs import bundled
from enso.jobs.files import Catalog, load_job
from enso.jobs.overview import audit
from enso.wiring import open_env

ORIGIN = {
    "ENSO_ORIGIN_TRANSPORT": "slack",
    "ENSO_ORIGIN_CHANNEL": "C1",
    "ENSO_ORIGIN_THREAD_TS": "1.2",
}


def config(enso):
    return open_env(enso.home, "command").config


def load(enso, name="demo"):
    return load_job(enso.home, config(enso), name)


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ({"enabled": '"false"'}, "line 4: enabled: expected true or false, without quotes"),
        ({"enabled": "n"}, "line 4: enabled: expected true or false"),
        ({"enabled": "flase"}, "line 4: enabled: expected true or false"),
        ({"enabled": None}, "line 1: enabled: is required"),
        ({"schedule": None}, "line 1: schedule: is required; add a line"),
        ({"schedule": "0 0 30 2 *"}, "line 5: schedule: '0 0 30 2 *' never runs"),
        ({"shedule": "@daily"}, 'line 9: shedule: unknown key; did you mean "schedule"?'),
        ({"workspace": "2026"}, "line 3: workspace: There is no workspace named 2026"),
        ({"effort": "off"}, "line 8: effort: 'off' is not one of low"),
        ({"model": None}, "line 1: model: is required"),
        ({"timezone": "berlin"}, "line 9: timezone: 'berlin' is not a time zone"),
        ({"timeout": "0"}, "line 9: timeout: must be from 1"),
        ({"concurrency_group": "a/b"}, "line 9: concurrency_group: use"),
        ({"project": "EN", "stage": "x"}, "line 9: project: name one from config.json"),
        ({"prompt": " "}, "line 1: prompt: write what"),
    ],
)
def test_a_problem_gives_its_line_and_fix(enso, jobs, header, problem):
    jobs.write(**header)
    (found,) = load(enso).problems
    assert found.startswith(problem)


def test_values_are_read_as_typed(enso, jobs):
    path = jobs.write(enabled="off", model="5.10", timeout="010", schedule="*/5 * * * *") / "JOB.md"
    clean = load(enso)
    assert (clean.header.enabled, clean.header.model, clean.header.timeout) == (False, "5.10", 10)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load(enso) == clean


def test_the_catalog_parses_only_what_changed(enso, jobs):
    jobs.write("a"), jobs.write("b"), jobs.write("c", workspace="later")
    catalog, settings = Catalog(enso.home), config(enso)
    a, _, c = catalog.scan(settings)
    assert c.problems
    jobs.write("b", prompt="A new prompt")
    (enso.home.workspaces / "later").mkdir()
    again = catalog.scan(settings)
    assert again[0] is a
    assert [job.prompt for job in again[1:]] == ["A new prompt", "SAY: done"]


async def test_a_job_is_created_whole_for_the_chat_that_asked(enso, jobs):
    async with enso.offline():
        request = {"name": "My Inbox", "schedule": "@daily", "prompt": "SAY: {{prerun_output}}"}
        made = await enso.call("jobs.create", ORIGIN, **request, prerun_script="echo 3 new\r\n")
        assert made["header"]["notify"] == "slack:C1"
        assert made["agent"] == {"provider": "claude", "model": "opus", "effort": "high"}
        assert "enso service install" in made["warnings"][0]
        assert (await jobs.run("my-inbox"))["output"] == "3 new"
        assert enso.calls()[0]["env"]["ENSO_JOB_NOTIFY"] == "slack:C1"
        with pytest.raises(EnsoError, match="already exists"):
            await enso.call("jobs.create", **request)
        await enso.call("jobs.delete", name="my-inbox")
        assert await enso.call("jobs.list") == []


@pytest.mark.parametrize(
    "wrong", [{"schedule": "daily"}, {"name": "a/b"}, {"name": "enso-x"}, {"provider": "codex"}]
)
async def test_a_refused_job_leaves_nothing(enso, jobs, wrong):
    request = {"name": "a", "schedule": "@daily", "prompt": "x", "prerun_script": "true"}
    async with enso.offline():
        with pytest.raises(EnsoError):
            await enso.call("jobs.create", **request | wrong)
        assert await enso.call("jobs.list") == []


async def test_an_update_mends_a_job_and_keeps_its_comments(enso, jobs):
    path = jobs.write(schedule="never", timeout="60  # enough", catch_up="yes") / "JOB.md"
    async with enso.offline() as env:
        (finding,) = await env.db.read(audit, enso.home, env.config)
        assert (finding.level, finding.fix) == ("error", f"Edit {path}")
        await enso.call("jobs.update", name="demo", schedule="@daily", unset=["catch-up"])
        assert await env.db.read(audit, enso.home, env.config) == []
    assert path.read_text().endswith("timeout: 60  # enough\n---\nSAY: done")


async def test_next_is_in_the_jobs_own_zone(enso, jobs):
    enso.configure(timezone="Europe/Berlin")
    jobs.write("here", schedule="0 9 * * *")
    jobs.write("there", schedule="30 2 * * *", timezone="America/New_York")
    async with enso.offline():
        asked = {"after": "2026-03-08", "count": 1}
        assert await enso.call("jobs.next", name="here", **asked) == ["2026-03-08T09:00:00+01:00"]
        assert await enso.call("jobs.next", name="there", **asked) == ["2026-03-08T03:00:00-04:00"]


async def test_a_bundled_job_follows_the_background_agent_until_it_is_edited(enso, jobs):
    template = bundled.TEMPLATES / "enso-demo/JOB.md"
    template.parent.mkdir(parents=True)
    text = (jobs.write(provider="{{provider}}", model='"{{model}}"') / "JOB.md").read_text()
    template.write_text(text)
    installed = enso.home.jobs / "enso-demo/JOB.md"
    haiku = '{"provider": "claude", "model": "haiku", "effort": "low"}'
    async with enso.offline():
        await enso.call("settings.set", path="defaults.model", value="sonnet")
        assert 'model: "sonnet"' in installed.read_text()
        await enso.call("settings.set", path="agent.background", value=haiku)
        assert 'model: "haiku"' in installed.read_text()
        await enso.call("jobs.update", name="enso-demo", timeout=60)
        await enso.call("settings.unset", path="agent.background")
        assert 'model: "haiku"' in installed.read_text()


async def test_the_real_bundled_jobs_are_valid_and_gated(enso):
    enso.remove_bundled_jobs()
    async with enso.offline():
        listed = await enso.call("jobs.list")
    assert [job["name"] for job in listed] == sorted(p.name for p in bundled.TEMPLATES.glob("*"))
    assert all(not job["problems"] and load(enso, job["name"]).header.prerun for job in listed)
