import logging
import shutil
import subprocess

import pytest

from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets
from enso.home.bundles import install_bundle
from enso.home.log import start_logging, tagged
from enso.home.secrets import export_secrets
from tests.support.bot_api import TOKEN


def test_init_makes_a_private_git_root_and_overwrites_nothing(enso):
    shutil.rmtree(enso.home.root)
    assert "workspaces/default/AGENTS.md" in enso.json("init")["created"]
    (enso.home.root / "AGENTS.md").write_text("mine")
    assert enso.json("init")["created"] == []
    assert (enso.home.root / "CLAUDE.md").read_text() == "mine"
    assert (enso.home.root / ".agents/skills").resolve() == enso.home.skills
    assert (enso.home.root / ".git/HEAD").exists()
    assert enso.home.root.stat().st_mode & 0o777 == 0o700


async def test_init_writes_the_bundled_jobs_of_a_config_written_by_hand(enso):
    enso.remove_bundled_jobs()
    async with enso.offline():
        await enso.call("settings.init")
    assert (enso.home.jobs / "enso-memory/JOB.md").exists()


async def test_a_refused_workspace_is_not_left_behind(enso):
    async with enso.offline():
        enso.home.config.write_text("{,}")
        with pytest.raises(EnsoError, match="config.json"):
            await enso.call("workspaces.create", name="side")
    assert enso.home.workspace_names() == ["default"]


def test_a_bundled_file_is_refreshed_only_while_unedited(enso):
    install_bundle(enso.home, dict.fromkeys(("kept", "edited", "deleted"), b"old"))
    (enso.home.root / "edited").write_text("mine")
    (enso.home.root / "deleted").unlink()
    newer = dict.fromkeys(("kept", "edited", "deleted", "added"), b"new")
    assert install_bundle(enso.home, newer) == ["kept", "added"]
    assert (enso.home.root / "edited").read_text() == "mine"


async def test_the_audit_creates_and_relinks_and_never_deletes(enso):
    async with enso.offline():
        root = enso.home.workspace((await enso.call("workspaces.create", name="side"))["name"])
        (root / "drafts").rmdir()
        (root / ".claude/skills").unlink()
        (root / ".claude/skills").symlink_to("elsewhere")
        (root / "CLAUDE.md").unlink()
        (root / "CLAUDE.md").write_text("mine")
        subprocess.run(["git", "init", "-q", root], check=True)
        assert len((await enso.call("workspaces.audit", name="side"))["findings"]) == 4
        fixed = await enso.call("workspaces.audit", name="side", fix=True)
        with pytest.raises(EnsoError, match="not a workspace name"):
            await enso.call("workspaces.create", name="../Up")
    assert sorted(each["level"] for each in fixed["findings"]) == ["error"] * 2 + ["fixed"] * 2
    assert (root / "CLAUDE.md").read_text() == "mine"
    assert (root / ".claude/skills").resolve() == root / "skills"


def test_the_log_rotates_hides_tokens_and_is_filtered_across_files(enso, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    start_logging(enso.home, "INFO", 400, 5, echo=False)
    for number in range(12):
        with tagged(turn=number % 2):
            logging.getLogger("test").info("entry %d\nfrom /bot%s/getMe", number, TOKEN)
    logging.root.handlers[0].close()
    entries = enso.json("logs", "--turn", 1, "-n", 4)["entries"]
    assert [entry.split("] ", 1)[1] for entry in entries] == [
        f"entry {number}\n    from /bot[redacted]/getMe" for number in (5, 7, 9, 11)
    ]
    assert enso.home.log.with_name("enso.log.2").exists()


def test_a_value_is_a_secret_by_a_whole_word_of_its_name(enso, monkeypatch):
    hidden = ("GITHUB_TOKEN", "APIKEY", "db_password", "AWS_SECRET_ID", "MY_CREDENTIALS", "PGPASS")
    shown = ("KEYBOARD", "BYPASS_CACHE", "TOKENIZERS_PARALLELISM", "PASSENGER")
    for name in (*hidden, *shown):
        monkeypatch.setenv(name, f"value-of-{name}")
    export_secrets(enso.home)
    assert {hide_secrets(f"value-of-{name}") for name in hidden} == {"[redacted]"}
    assert all(name in hide_secrets(f"value-of-{name}") for name in shown)
