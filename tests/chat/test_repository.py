"""Working in a repository: choosing it, what the agent is given, and seeing what changed."""

import json
import shutil
from pathlib import Path

import pytest

from enso.chat import uncommitted
from enso.core.redact import keep_secret
from tests.chat.test_control import WAIT
from tests.chat.test_turns import replies, say
from tests.support.harness import eventually
from tests.tasks.shop import LATIN_1, Shop, needs_any_file_name


@pytest.fixture
def shop(enso):
    return Shop(enso)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_repository_outlasts_a_restart_has_its_own_session_and_is_not_written_to(
    enso, shop
):
    workspace = enso.home.workspace("default")
    (workspace / "AGENTS.md").write_bytes("\ufeffThe motto is walrus.\r\n".encode())
    (shop.repo / "draft.txt").write_text("Not added yet.\n")
    before = contents(shop.repo)
    async with enso.running():
        await enso.ask("hello")
        assert "on `main`" in await enso.ask("/repo ~/the shop")
    async with enso.running():
        assert await enso.ask("SAY: there") == "there"
        assert "+Not added yet." in await enso.ask("/diff")
        status = await enso.ask("/status")
        await enso.ask("/repo OFF")
        await enso.ask("hello")
        await enso.ask("/repo The Shop")
        await enso.ask("hello")
    first, there, back, again = enso.calls()
    assert (there["cwd"], back["cwd"]) == (str(shop.repo), str(workspace))
    assert first["session"] == back["session"] != there["session"] == again["session"]
    assert there["env"]["ENSO_WORKSPACE"] == "default"
    assert f"--add-dir={workspace}" in there["argv"]
    file = there["argv"][there["argv"].index("--append-system-prompt-file") + 1]
    assert "You are Enso" in Path(file).read_text()
    assert "\nThe motto is walrus.\n" in Path(file).read_text()
    assert f"Repository: `{shop.repo}`\nBranch: `main`" in status
    assert status.endswith("Today: $0.02")
    assert contents(shop.repo) == before


async def test_a_repository_is_found_as_people_write_it_and_a_wrong_one_changes_nothing(enso, shop):
    # An empty `.git`, such as Codex's sandbox leaves, makes no folder a repository.
    (shop.repo / "src/.git").mkdir(parents=True)
    (enso.user_home / "plain").mkdir()
    (enso.user_home.parent / ".git").mkdir()
    project = {"name": "Tea Room", "workspace": "default", "repo": "~/the shop", "stages": ["do"]}
    enso.configure(projects={"EN": project})
    async with enso.running():
        for words in ("en", "tea room", "“~/the shop”", r"the\ shop/src/"):
            assert f"`{shop.repo}`" in await enso.ask(f"/repo {words}")
        for words, cause in {
            "nowhere": "is not a folder",
            "plain": "is not in a Git repository",
            "~/.enso/workspaces/default": "Enso's own settings",
            "x" * 300: "is not a folder",
            "x" * 5000: "too long",
        }.items():
            assert cause in await enso.ask(f"/repo {words}")
        assert (await enso.ask("/repo")).startswith(f"This conversation works in `{shop.repo}`")
        shutil.rmtree(shop.repo)
        assert "is no longer there" in await enso.ask("hello")
    assert enso.calls() == []


async def test_a_choice_waits_for_the_running_turn_and_status_does_not(enso, shop):
    async with enso.running():
        for text in (WAIT, "/repo the shop", "RUN: pwd"):
            await say(enso, text)
        await eventually(enso.calls)
        assert "1 running, 2 waiting" in await enso.ask("/status")
        (enso.home.workspace("default") / "go").touch()
        await eventually(lambda: str(shop.repo) in replies(enso))
    assert "waited" in replies(enso)


async def test_a_reply_names_only_what_its_turn_changed_and_diff_shows_everything(enso, shop):
    shop.commit(".gitignore", "*.log\n")
    (shop.repo / "earlier.txt").write_text("```\n")
    async with enso.running():
        assert "No repository is chosen" in await enso.ask("/diff")
        await enso.ask("/repo the shop")
        reply = await enso.ask("RUN: echo coffee > menu.txt; touch a.log; rm check.sh; echo done")
        assert reply == "done\n\nChanged 2 files: `check.sh` +0 -1, `menu.txt` +1 -1"
        diff = await enso.ask("/diff")
        assert "3 files" in diff and "-tea\n+coffee" in diff and "\n````diff\n" in diff
        assert await enso.ask("RUN: git add -A; git commit -qm Coffee; echo done") == "done"
        assert await enso.ask("/diff") == "Nothing is uncommitted in `the shop`."


@pytest.mark.slow
async def test_a_long_diff_reaches_telegram_as_a_file(enso, shop, bot):
    (shop.repo / "long.txt").write_text("a line\n" * 1000)
    async with enso.running():
        bot.say("/repo the shop")
        bot.say("/diff")
        (upload,) = await eventually(lambda: bot.uploads)
    name, content = upload["file"][:2]
    assert name == "the shop.diff"
    assert content.count(b"+a line\n") == 1000
    assert "long.txt +1,000 -0" in upload["caption"]


async def test_odd_files_in_a_repository_without_commits_are_all_named(enso, shop):
    shop.git("update-ref", "-d", "HEAD")
    (shop.repo / "tab\tand é.txt").write_bytes(b"caf\xe9\r\n")
    (shop.repo / "picture").write_bytes(b"\0\1")
    (shop.repo / "huge").write_bytes(b"x" * (uncommitted.MAX_FILE + 1))
    found = await uncommitted.uncommitted(shop.repo)
    added = {file.path: file.added for file in found.files}
    assert added == {
        "check.sh": 1,
        "huge": None,
        "menu.txt": 1,
        "picture": None,
        "tab\tand é.txt": 1,
    }
    assert found.unread == ["huge"]


@needs_any_file_name
async def test_a_name_in_latin_1_or_with_a_secret_in_it_is_a_change_like_any_other(enso, shop):
    keep_secret("a-secret-in-a-name")
    async with enso.running():
        await enso.ask("/repo the shop")
        reply = await enso.ask(r"RUN: echo new > $(printf 'caf\351'); echo done")
        assert reply == "done\n\nChanged 1 file: `caf\\xe9` +1 -0"
        (shop.repo / "a-secret-in-a-name.txt").write_bytes(b"th\xe9 a-secret-in-a-name\n")
        diff = await enso.ask("/diff")
        assert "2 files: `[redacted].txt` +1 -0, `caf\\xe9` +1 -0" in diff
        assert "+new" in diff and "+th\\xe9 [redacted]" in diff
        shop.git("switch", "--quiet", "--create", LATIN_1)
        assert "on `caf\\xe9`" in await enso.ask("/repo the shop")
        shop.repo.rename(enso.user_home / LATIN_1)
        (enso.user_home / "link").symlink_to(LATIN_1)
        assert "is not UTF-8" in await enso.ask("/repo link")


async def test_a_grant_made_in_a_repository_holds_only_there(enso, shop):
    async with enso.running():
        await enso.ask("/repo the shop")
        await enso.ask("/grants add shell:expr")
        assert await enso.ask("ASK: expr 1 + 1") == "2"
        await enso.ask("/repo off")
        assert (await enso.ask("ASK: expr 1 + 1")).startswith("denied")


@pytest.mark.slow
async def test_a_cli_that_takes_no_instructions_gets_them_once_in_its_prompt(enso, shop):
    session = "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    lines = [
        {"event": "init", "conversation_id": session},
        {"event": "result", "result": {"status": "SUCCESS", "response": "ok"}},
    ]
    prints = "; ".join(f"echo '{json.dumps(line)}'" for line in lines)
    script = enso.script("agy", f'printf "%s" "$*" > "$ENSO_HOME/argv"; {prints}')
    enso.configure(defaults={"provider": "agy"}, providers={"agy": {"path": str(script)}})
    enso.configure(agent={"sandbox": False})  # The script writes into the home.
    given = (enso.home.root / "argv").read_text
    async with enso.running():
        await enso.ask("/repo the shop")
        await enso.ask("hello")
        assert "You are Enso" in given() and "enso-memory/SKILL.md" in given()
        await enso.ask("hello")
        assert "You are Enso" not in given()
        (enso.home.workspace("default") / "AGENTS.md").write_text("The motto is walrus.")
        await enso.ask("hello")
        assert "walrus" in given()
        assert "cannot ask Antigravity to compact" in await enso.ask("/compact")


@pytest.mark.slow
def test_the_repo_option_chooses_first_and_sends_nothing_if_it_cannot(enso, shop):
    assert "is not a folder" in enso.cli("chat", "--repo", "nowhere", "hello", code=1).stderr
    assert enso.calls() == []
    assert enso.cli("chat", "--repo", "the shop", "RUN: pwd").stdout == f"{shop.repo}\n"
