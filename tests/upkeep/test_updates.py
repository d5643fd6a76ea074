"""Updates between real releases, installed by uv and driven through the stable launcher."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from enso.install.runtime import Runtime
from enso.update.staging import find_uv
from tests.support.harness import until
from tests.upkeep.releases import NEXT_SCHEMA, build_all, copy_source, network

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
OLD, NEW = "90.9.0", "90.10.0"
HOLD = "RUN: while [ ! -e go ]; do sleep 0.05; done; enso table list >/dev/null && echo released"


@pytest.fixture(scope="module")
def feeds(tmp_path_factory):
    return build_all(tmp_path_factory.mktemp("feeds"))


@pytest.fixture
def runtime(enso, feeds):
    """A home with some data, on a managed install of the old release."""
    enso.environ |= network()
    shutil.copytree(feeds / "old", enso.user_home / "feed")
    enso.command = [enso.json("update", "install", "feed", "--no-web")["launcher"]]
    enso.cli("chat", "SAY: first")
    enso.sql("CREATE TABLE mine AS SELECT 'precious' AS x")
    return Runtime(enso.home)


def publish(enso, feed):
    shutil.copytree(feed, enso.user_home / "feed", dirs_exist_ok=True)


def slowly(condition):
    """`until`, with time for an environment to be built on a busy machine."""
    for _ in range(4):
        try:
            return until(condition)
        except AssertionError:
            continue
    return until(condition)


def assert_on(enso, version, schema):
    assert enso.cli("--version").stdout.split() == ["enso", version]
    assert enso.json("update", "status")["admitting"]
    assert enso.sql("PRAGMA user_version") == [(schema,)]
    assert enso.sql("SELECT x FROM mine") == [("precious",)]
    assert enso.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_release_pins_everything_by_hash_and_names_no_host(feeds):
    for pins in json.loads((feeds / "new/manifest.json").read_text())["requirements"].values():
        text = (feeds / "new" / pins["file"]).read_text()
        assert "://" not in text and "trio==" in text
        for entry in text.replace("\\\n", "").splitlines():
            assert re.match(r"[\w.-]+==\S+ .*--hash=sha256:", entry)


def test_a_default_install_into_a_new_home_needs_only_its_launcher(enso, feeds):
    root = enso.user_home / "it's a new home"
    enso.environ |= network() | {"ENSO_HOME": str(root)}
    enso.command = [enso.json("update", "install", feeds / "old")["launcher"]]
    del enso.environ["ENSO_HOME"]
    assert "offline agent" in enso.cli("chat", "hello").stdout
    assert (root / "enso.db").exists() and list(root.glob("runtime/current/lib/*/*/starlette"))


def test_an_update_asked_for_in_chat_migrates_and_reports_there(
    enso, feeds, runtime, bot, manager, capfd
):
    (enso.home.root / "AGENTS.md").write_text("My own words.\n")
    example = (enso.home.root / "config.example.json").read_text()
    kept = "".join(f"{k}={v}\n" for k, v in enso.environ.items() if k.startswith(("UV_", "SSL_")))
    (enso.home.secrets / "uv.env").write_text(kept)
    enso.configure(transports={"telegram": {"notify": "42"}}, agent={"guard": False})
    pid = enso.json("service", "install")["pid"]
    assert not enso.json("update", "check")["available"]

    publish(enso, feeds / "new")
    for _ in range(2):
        assert enso.json("job", "run", "enso-update")["status"] == "no_work"
    assert runtime.installed().version == OLD and len(enso.calls()) == 1

    bot.say(f"RUN: enso update apply >/dev/null && {HOLD[5:]}")
    slowly(enso.home.maintenance.exists)
    bot.say("SAY: waited")
    terminal = enso.spawn("chat", "SAY: typed meanwhile")
    until(lambda: "Waiting for an update" in capfd.readouterr().err)
    until(lambda: enso.sql("SELECT 1 FROM _enso_turns WHERE state = 'queued'"))
    (enso.home.workspace("default") / "go").touch()
    slowly(lambda: len(bot.replies()) == 4)

    assert terminal.communicate()[0].strip() == "typed meanwhile"
    announced, released, *rest = bot.replies()
    assert f"{NEW} is available" in announced and released == "released"
    assert set(rest) == {"waited", f"Enso was updated from {OLD} to {NEW}."}
    assert_on(enso, NEW, NEXT_SCHEMA)
    assert (runtime.daemon().version, runtime.daemon().pid) == (NEW, pid)
    assert (enso.home.root / "AGENTS.md").read_text() == "My own words.\n"
    assert (enso.home.root / "config.example.json").read_text() == example + "\n\n"
    assert enso.json("update", "apply")["state"] == "current"
    assert "older than" in enso.json("update", "install", feeds / "old", code=1)["error"]
    assert enso.json("doctor")["ok"]


def test_a_release_that_cannot_start_is_rolled_back_and_no_message_is_lost(
    enso, feeds, runtime, bot
):
    enso.serve()
    before = {name: (enso.home.root / name).read_bytes() for name in ("AGENTS.md", ".bundles.json")}
    bot.say(HOLD)
    until(lambda: len(enso.calls()) == 2)
    applying = enso.spawn("update", "apply", "--feed", feeds / "broken", "--json")
    slowly(enso.home.maintenance.exists)
    bot.say("SAY: while draining")
    until(lambda: enso.sql("SELECT 1 FROM _enso_turns WHERE state = 'queued'"))
    (enso.home.workspace("default") / "go").touch()

    slowly((runtime.root / "on-trial").exists)
    assert enso.sql("SELECT x FROM mine") == []
    bot.say("SAY: during the trial")
    command = enso.spawn("workspace", "create", "meanwhile")
    terminal = enso.spawn("chat", "SAY: typed meanwhile")
    assert enso.json("update", "status")["state"] == "running"
    assert command.poll() is None
    (runtime.root / "go-on").touch()

    outcome = json.loads(applying.communicate()[0])
    assert (applying.returncode, outcome["state"]) == (1, "rolled_back")
    assert "this release is broken" in outcome["error"]
    until(lambda: len(bot.replies()) == 3)
    assert bot.replies() == ["released", "while draining", "during the trial"]
    assert command.wait() == 0 and enso.home.workspace("meanwhile")
    assert terminal.communicate()[0].strip() == "typed meanwhile"
    assert_on(enso, OLD, NEXT_SCHEMA - 1)
    assert {name: (enso.home.root / name).read_bytes() for name in before} == before
    assert not (enso.home.skills / "enso-new").exists()
    assert runtime.installed().feed == str(enso.user_home / "feed/manifest.json")


def test_a_wrong_hash_is_refused_and_a_busy_home_is_deferred(enso, feeds, runtime):
    for name in ("*.whl", "*-base.txt"):
        publish(enso, feeds / "new")
        [file] = (enso.user_home / "feed").glob(f"*{NEW}{name}")
        file.write_bytes(file.read_bytes()[:-1] + b"!")
        outcome = enso.json("update", "apply", code=1)
        assert outcome["state"] == "refused" and f"{file.name} does not match" in outcome["error"]
        assert outcome["steps"] == [] and len(list(runtime.releases.iterdir())) == 1

    publish(enso, feeds / "new")
    service, turn = enso.serve(), enso.spawn("chat", HOLD)
    until(lambda: len(enso.calls()) == 2)
    outcome = enso.json("update", "apply", "--wait", "1", code=1)
    assert outcome["state"] == "deferred" and "turn in terminal:default" in outcome["error"]
    (enso.home.workspace("default") / "go").touch()
    assert turn.communicate()[0].strip() == "released"
    assert_on(enso, OLD, NEXT_SCHEMA - 1)

    # With the service down, a job run by hand is waited for, and its own commands get through.
    service.terminate()
    service.wait()
    (enso.home.workspace("default") / "go").unlink()
    (enso.home.jobs / "slow").mkdir()
    header = "name: Slow\nschedule: '@yearly'\nworkspace: default\nenabled: true\n"
    agent = "provider: claude\nmodel: opus\neffort: high\n"
    (enso.home.jobs / "slow/JOB.md").write_text(f"---\n{header}{agent}---\n{HOLD}\n")
    job = enso.spawn("job", "run", "slow", "--json")
    until(lambda: len(enso.calls()) == 3)
    applying = enso.spawn("update", "apply")
    slowly(enso.home.maintenance.exists)
    assert "drained" not in enso.json("update", "status")["steps"]
    (enso.home.workspace("default") / "go").touch()
    assert json.loads(job.communicate()[0])["output"].strip() == "released"
    assert applying.wait() == 0
    assert_on(enso, NEW, NEXT_SCHEMA)


def test_a_helper_killed_after_any_step_is_recovered(enso, feeds, runtime):
    def killed_after(step, feed="new"):
        (runtime.root / "die-after").write_text(step)
        outcome = enso.json("update", "apply", "--feed", feeds / feed, code=1)
        assert outcome["state"] == "interrupted"
        assert "enso update recover" in enso.json("update", "apply", code=1)["error"]
        return enso.json("update", "recover")["state"]

    for step in ("staged", "closed", "drained", "snapshot", "switched"):
        assert killed_after(step) == (
            "rolled_back" if step in ("snapshot", "switched") else "refused"
        )
        assert_on(enso, OLD, NEXT_SCHEMA - 1)
    (runtime.root / "go-on").touch()
    assert killed_after("rolled_back", "broken") == "rolled_back"
    assert_on(enso, OLD, NEXT_SCHEMA - 1)
    assert enso.cli("chat", "SAY: still here").stdout.strip() == "still here"
    assert killed_after("verified") == "succeeded"
    assert_on(enso, NEW, NEXT_SCHEMA)


def test_the_service_recovers_by_itself_after_a_power_cut_in_the_trial(enso, feeds, runtime, bot):
    applying = enso.spawn("update", "apply", "--feed", feeds / "broken")
    slowly((runtime.root / "on-trial").exists)
    subprocess.run(["kill", "-9", runtime.last_update().helper.partition("@")[0]], check=True)
    assert applying.wait() == 1
    assert "enso update recover" in enso.json("workspace", "list", code=1)["error"]
    bot.say("SAY: back")
    enso.serve()
    until(lambda: bot.replies() == ["back"])
    assert_on(enso, OLD, NEXT_SCHEMA - 1)


def test_a_release_that_a_power_cut_has_emptied_is_built_again(enso, feeds, runtime):
    (runtime.root / "die-after").write_text("staged")
    enso.json("update", "apply", "--feed", feeds / "new", code=1)
    enso.json("update", "recover")
    [staged] = runtime.releases.glob(f"{NEW}-*")
    for file in (*staged.glob("lib/**/*.py*"), runtime.root / "tools/bin/uv"):
        file.write_bytes(b"")
    assert enso.json("update", "apply", "--feed", feeds / "new")["state"] == "succeeded"
    assert_on(enso, NEW, NEXT_SCHEMA)


def test_a_trial_that_only_exits_0_is_rolled_back(enso, feeds, runtime):
    (runtime.root / "die-after").write_text("staged")
    enso.json("update", "apply", "--feed", feeds / "new", code=1)
    enso.json("update", "recover")
    [trial] = runtime.releases.glob(f"{NEW}-*/lib/*/*/enso/service/trial.py")
    trial.write_text("raise SystemExit")
    assert enso.json("update", "apply", "--feed", feeds / "new", code=1)["state"] == "rolled_back"
    assert_on(enso, OLD, NEXT_SCHEMA - 1)


def test_a_release_syncs_itself_when_any_updater_asks_its_version_before_marking_it(enso, runtime):
    release = runtime.current.resolve()
    watched = (
        "import os, sys; os.fsync = lambda fd: print(os.fstat(fd).st_ino, file=sys.stderr)\n"
        "from enso.cli.main import main; main()"
    )

    def synced():
        argv = [release / "bin/python", "-IB", "-c", watched, "--version"]
        return set(map(int, subprocess.run(argv, capture_output=True, check=True).stderr.split()))

    assert synced() == set()
    (release / "manifest.json").unlink()
    assert synced() >= {path.stat().st_ino for path in release.rglob("*") if not path.is_symlink()}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_command_answers_outside_the_checkout(enso, feeds, tmp_path, origin):
    [wanted] = (feeds / "new").glob("*.whl")
    if origin == "git":
        source = copy_source(tmp_path / "source", NEW)
        git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
            subprocess.run([*git, *step], check=True)
        wanted = f"git+file://{source}"
    venv = tmp_path / "venv"
    env = enso.environ | network() | {"UV_CACHE_DIR": str(feeds / "cache")}
    for step in (["venv", "-p", sys.executable, venv], ["pip", "install", "-p", venv, wanted]):
        subprocess.run([find_uv(), "-q", *step], env=env, cwd=tmp_path, check=True)
    enso.command = [venv / "bin" / "enso"]
    enso.remove_bundled_jobs()
    assert enso.cli("chat", "RUN: enso --version").stdout.split() == ["enso", NEW]
    assert enso.json("doctor")["ok"]
    assert (enso.home.jobs / "enso-audit/prerun.sh").exists()
