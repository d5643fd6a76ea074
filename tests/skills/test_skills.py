import json

import pytest

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.skills.audit import audit_skills
from enso.skills.scopes import user_skills
from enso.wiring import open_env
from tests.support.loopback import Loopback

REPOSITORY = "geekforbrains/enso-skills"


def header(name):
    return f"---\nname: {name}\ndescription: Use for {name}.\n---\nDo {name} well.\n"


def put(folder, name, text=None):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_bytes((text or header(name)).encode())


class GitHub(Loopback):
    """Gains a commit whenever it is asked for the newest, and serves only the one it named."""

    def __init__(self):
        self.commits = 0
        self.skills = [
            {"name": "tea", "description": "Brew", "files": ["SKILL.md", "bin/brew it.sh"]},
            {"name": "water", "description": "Boil", "files": ["SKILL.md"], "added_later": 1},
        ]
        self.skills[0]["requires"] = ["water", "enso-tables"]
        self.files = {f"{name}/SKILL.md": header(name).encode() for name in ("tea", "water")}
        self.files["tea/bin/brew%20it.sh"] = b'#!/bin/sh\ntouch "$HOME/ran"\n'

    def handle(self, request, body):
        if request.path == f"/repos/{REPOSITORY}/commits/HEAD":
            assert request.headers["accept"] == "application/vnd.github.sha"
            self.commits += 1
            return request.reply(200, f"{self.commits:040x}".encode())
        catalog = {"catalog.json": {"schema_version": 1, "skills": self.skills}}
        path = request.path.removeprefix(f"/{REPOSITORY}/{self.commits:040x}/")
        found = (self.files | catalog).get(path)
        return request.reply(200 if found else 404, found or b"")


@pytest.fixture(autouse=True)
def github(enso, monkeypatch):
    enso.env = open_env(enso.home, "command")
    for name in ("XDG_CONFIG_HOME", "OPENCODE_CONFIG_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    with GitHub() as server:
        monkeypatch.setenv("ENSO_SKILLS_URL", server.url)
        yield server


def test_groks_skills_are_found_under_its_own_home(enso, monkeypatch):
    (folder := enso.user_home / "grok/skills/baking").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: baking\ndescription: Bread\n---\n")
    monkeypatch.setenv("GROK_HOME", str(enso.user_home / "grok"))
    assert [skill.path for skill in user_skills(enso.home)] == [folder]


async def test_a_workspace_sees_three_scopes(enso, monkeypatch, github):
    user = enso.user_home
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user / "xdg"))
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(user / "extra"))
    put(
        enso.home.workspaces / "default/skills",
        "own",
        "\ufeff" + header("own").replace("\n", "\r\n"),
    )
    put(enso.home.workspaces / "other/skills", "theirs")
    put(enso.home.skills, "wide")
    for name, folder in {
        "a": ".claude/skills",
        "b": "xdg/opencode/skill",
        "c": "extra/skills",
    }.items():
        put(user / folder, name)
    put(user / ".config/opencode/skills", "not-followed")
    (user / ".agents").mkdir()
    (user / ".agents/skills").symlink_to(user / ".claude/skills")

    async def local(**args):
        listed = await enso.call("skills.list", **args)
        return [f"{s['scope']} {s['name']}" for s in listed if s["origin"] == "local"]

    assert await local() == ["enso wide"]
    seen = ["workspace own", "enso wide", "user a", "user b", "user c"]
    assert await local(workspace="default") == seen
    assert (await enso.call("skills.show", name="own"))["instructions"] == "Do own well."
    assert audit_skills(enso.home) == []
    assert github.commits == 0


def test_the_audit_reports_collisions_reserved_names_and_broken_skills(enso):
    default, other = (enso.home.workspaces / name / "skills" for name in ("default", "other"))
    for folder in (default, other):
        put(folder, "apart")
    put(default, "twice")
    put(enso.home.skills, "twice")
    put(enso.home.skills, "enso-mine")
    put(other, "enso")
    put(other, "colon", "---\nname: colon\ndescription: Use when: x\n---\n")
    put(enso.user_home / ".codex/skills", "enso-tables")
    put(enso.user_home / ".codex/skills", "not-ours", "no header")

    found = {(each.level, each.area): each.message for each in audit_skills(enso.home)}
    assert len(found) == 5
    assert "collision" in found["error", "skill twice"]
    assert "collision" in found["warning", "skill enso-tables"]
    assert "reserved" in found["error", "skill enso"]
    assert "reserved" in found["error", "skill enso-mine"]
    assert 'line 3: quote the value: description: "Use when: x"' in found["error", "skill colon"]
    assert len(audit_skills(enso.home, "default")) == 3


async def test_an_install_pins_one_commit_leaves_receipts_and_runs_nothing(enso, github):
    done = await enso.call("skills.install", name="tea")
    assert [receipt["name"] for receipt in done["receipts"]] == ["water", "tea"]
    receipt = json.loads((enso.home.skills / "tea/.enso-receipt.json").read_text())
    assert receipt["commit"] == f"{1:040x}"
    script = (enso.home.skills / "tea/bin/brew it.sh").read_bytes()
    assert receipt["files"]["bin/brew it.sh"] == sha256(script)
    assert not (enso.user_home / "ran").exists()
    assert [each["installed"] for each in await enso.call("skills.available")] == [True, True]
    assert (await enso.call("skills.show", name="tea"))["origin"] == "catalog"
    with pytest.raises(EnsoError, match="already installed"):
        await enso.call("skills.install", name="tea")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g, _: g.skills[0]["files"].append("../../config.json"), "not a plain path"),
        (lambda g, _: g.skills[0]["files"].append("/etc/x"), "not a plain path"),
        (lambda g, _: g.skills[0]["files"].append("absent.md"), "HTTP 404"),
        (lambda g, _: g.skills[0]["requires"].append("milk"), "milk, which is required"),
        (lambda g, _: g.skills.pop(0), "no skill named tea"),
        (lambda g, _: g.files.update({"tea/SKILL.md": header("enso").encode()}), "name is enso"),
        (lambda g, _: g.files.update({"tea/SKILL.md": bytes(11 << 20)}), "over the limit"),
        (lambda _, home: put(home.workspaces / "default/skills", "water"), "already installed"),
    ],
)
async def test_a_failed_install_leaves_nothing(enso, github, spoil, message):
    before = sorted(enso.home.skills.iterdir())
    spoil(github, enso.home)
    with pytest.raises(EnsoError, match=message):
        await enso.call("skills.install", name="tea")
    assert sorted(enso.home.skills.iterdir()) == before
    assert list(enso.home.cache.iterdir()) == []


def test_the_command_lists_the_bundled_skills(enso):
    assert "enso-knowledge" in enso.cli("skill", "list").stdout


async def test_a_guests_agent_has_no_other_workspaces_skills(enso):
    put(enso.home.workspaces / "default/skills", "diary")
    put(enso.home.workspaces / "partner/skills", "recipes")
    enso.configure(workspaces={"partner": {"guests": []}})
    guest = {"ENSO_WORKSPACE": "partner", "ENSO_RUN_ID": "1"}
    async with enso.offline():
        listed = await enso.call("skills.list", guest, all=True)
        assert [skill["name"] for skill in listed if skill["workspace"]] == ["recipes"]
        assert (await enso.call("skills.show", guest, name="recipes"))["workspace"] == "partner"
        with pytest.raises(EnsoError, match="no skill named diary"):
            await enso.call("skills.show", guest, name="diary")
        with pytest.raises(EnsoError, match="not open to a workspace for guests"):
            await enso.call("skills.show", guest, name="diary", workspace="default")
        with pytest.raises(EnsoError, match="not open to a workspace for guests"):
            await enso.call("skills.list", guest, workspace="default")
