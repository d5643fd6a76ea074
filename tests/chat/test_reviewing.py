"""Reviewing from the phone: `diff` after a commit, and the question about a push."""

import pytest

from enso.authority.coverage import missing_rules
from enso.authority.pushes import describe_pushes
from enso.authority.rules import Rule, Surroundings
from enso.core.wording import tool_in_words
from enso.providers.model import ToolCall
from tests.tasks.shop import Shop

PUSH = Rule("outside", "git push origin", exact=True)


@pytest.fixture
def shop(enso):
    """A branch with two commits, which `origin` has not got."""
    shop = Shop(enso)
    shop.git("update-ref", "refs/remotes/origin/main", "main")
    shop.git("remote", "add", "origin", "https://me:hunter2@git.example/shop")
    shop.git("switch", "--quiet", "--create", "fix")
    shop.commit("menu.txt", "coffee\n")
    shop.commit("prices.txt", "2\n")
    return shop


def call_in(shop, command):
    where = Surroundings([shop.repo], {}, shop.enso.home.root)
    return ToolCall("Bash", command, "outside", command), where


def missing(shop, command, *rules):
    call, where = call_in(shop, command)
    found = missing_rules(call, rules, where)
    return found and [rule.value for rule in found]


@pytest.mark.slow
async def test_diff_points_to_unpushed_commits_and_shows_a_branchs_change(enso, shop):
    start = shop.git("rev-parse", "--short", "main")
    shop.git("switch", "--quiet", "main")
    shop.commit("elsewhere.txt", "main has moved on\n")
    shop.git("switch", "--quiet", "fix")
    async with enso.running():
        await enso.ask("/repo the shop")
        assert await enso.ask("/diff") == (
            "Nothing is uncommitted in `the shop`.\n\n"
            f"2 commits are not pushed. To see the change, send `/diff {start}`."
        )
        (shop.repo / "draft.txt").write_text("new\n")
        shown = await enso.ask("/diff Main")
        assert "3 files" in shown and "-tea\n+coffee" in shown and "Write prices.txt" in shown
        assert "elsewhere" not in shown
        assert "2 files" in await enso.ask("/diff main..fix")
        (shop.repo / "draft.txt").unlink()

        shop.git("update-ref", "refs/remotes/origin/fix", "fix~")
        assert "1 commit is not pushed. To see the change, send `/diff origin/fix`" in (
            await enso.ask("/diff")
        )
        shop.git("switch", "--quiet", "--detach", start)
        assert (await enso.ask("/diff fix")).startswith("Only in `fix`, and not in this branch, 2")
        for name in ("mian", "--output=written", "^main"):
            assert "is not a branch, tag or commit" in await enso.ask(f"/diff {name}")
    assert enso.calls() == []
    assert not (shop.repo / "written").exists()


async def test_the_question_about_a_push_lists_its_commits_and_where_they_go(enso, shop, owner):
    async with enso.running():
        await owner.ask("/repo the shop")
        owner.say(
            'USE: Bash {"command": "git push -u origin fix", "dangerouslyDisableSandbox": true}'
        )
        question = await owner.answer("Deny")
    newest, older = shop.git("log", "-2", "--format=%h").split()
    assert (
        "2 new commits to fix on origin (https://git.example/shop):\n"
        f"{newest} Write prices.txt\n{older} Write menu.txt\n\n"
        f"Always, for the repository {shop.repo}: push any branch to origin, without force."
    ) in question


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push", "1 new commit to fix on origin"),
        ("git push origin HEAD:main | tail -3", "2 new commits to main on origin"),
        ("git push origin --delete main", "This deletes main on origin"),
        ("git push -f origin main:old", "discards whatever else is on that branch:\n"),
        ("git push ../other fix", "../other (not a remote of this repository)"),
        ("git commit -am More && git push", "may change what it sends"),
        ("git push --mirror origin", "cannot tell"),
        ("cd inner && git push", "cannot tell"),
    ],
)
async def test_each_form_of_push_is_described(shop, command, expected):
    shop.git("update-ref", "refs/remotes/origin/old", "fix~")
    assert expected in await describe_pushes(*call_in(shop, command))


async def test_a_replaced_or_grafted_commit_is_listed_as_it_would_be_pushed(shop):
    start, _, tip = shop.git("rev-list", "--reverse", "fix").split()
    shop.git("replace", "--graft", tip, start)
    (shop.repo / ".git/info").mkdir()
    (shop.repo / ".git/info/grafts").write_text(f"{tip} {start}\n")
    assert "Write menu.txt" in await describe_pushes(*call_in(shop, "git push"))


def test_always_on_a_bare_push_names_its_remote_while_that_is_the_only_one(shop):
    earlier = Rule("outside", "git push", exact=True)
    assert missing(shop, "git push") == ["git push origin"]
    assert missing(shop, "git push -q", PUSH) == missing(shop, "git push", earlier) == []
    assert missing(shop, "git push origin fix", earlier) == ["git push origin"]
    shop.git("remote", "add", "fork", "/nowhere")
    shop.git("config", "branch.other.remote", "fork")
    assert missing(shop, "git push", PUSH) == ["git push"]


@pytest.mark.parametrize(
    "setting",
    [
        ("remote.origin.mirror", "true"),
        ("remote.origin.push", "+refs/heads/*:refs/heads/*"),
        ("remote.origin.pushurl", "backup.git"),
        ("submodule.recurse", "true"),
    ],
)
def test_no_grant_covers_a_push_that_settings_make_force_or_run_something(shop, setting):
    shop.git("config", *setting)
    assert missing(shop, "git push origin fix", PUSH) is None


@pytest.mark.parametrize(
    ("id", "words"),
    [
        ("mcp__mail__list_unread", "List unread, in mail"),
        ("mail.list_unread", "List unread, in mail"),
        ("mcp__enso__memory_search", "Memory search"),
        ("Bash", "Bash"),
        ("more permissions", "more permissions"),
    ],
)
def test_a_tool_is_named_in_words(id, words):
    assert tool_in_words(id) == words
