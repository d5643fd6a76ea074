import json
import re

import pytest

from enso.providers.catalog import BUILT_IN
from enso.skills.loading import loading
from enso.skills.scopes import find_skills
from tests.support.bot_api import BotApi
from tests.support.harness import is_running, until

pytestmark = pytest.mark.real


def test_a_first_piped_message_is_answered_in_the_safe_mode(real):
    done = real.cli("chat", input="SAY: hello there")
    assert done.stdout == "hello there\n"
    assert f"Using {real.provider} " in done.stderr
    assert "permission checks on" in done.stderr


def test_context_loads_a_tool_finds_enso_and_turn_two_resumes(real):
    real.use(bypass=False)
    workspace = real.home.workspace("default")
    (workspace / "AGENTS.md").write_text("The workspace word is heron.")
    for root, name in ((real.home.root, "wide-skill"), (workspace, "local-skill")):
        (root / "skills" / name).mkdir()
        header = f"---\nname: {name}\ndescription: Use for tests\n---\nNothing.\n"
        (root / "skills" / name / "SKILL.md").write_text(header)

    assert "is running" in real.cli("chat", "The first word is otter.\nRUN: enso status").stdout
    seen = json.dumps(real.model.requests[0])
    for expected in ("You are Enso", "heron", "wide-skill", "local-skill", "Chat origin"):
        assert expected in seen

    filler = "x" * 99 + "\n"
    assert real.cli("chat", input=filler * 3100 + "SAY: again").stdout == "again\n"
    seen = json.dumps(real.model.requests[-1])
    assert "otter" in seen
    assert seen.count("x" * 99) >= 3100
    spent = real.sql("SELECT input_tokens, cached_tokens, output_tokens FROM _enso_usage")
    first = (80, 20, 10) if real.provider == "opencode" else (160, 40, 20)  # Its last step alone.
    assert spent == [first, (80, 20, 10)]


def test_stop_from_telegram_ends_a_tools_detached_child(real):
    real.use(bypass=True)
    pid_file = real.home.workspace("default") / "pid"
    with BotApi() as bot:
        real.configure(**bot.config())
        real.serve()
        bot.say("""RUN: setsid sh -c 'trap "" TERM; echo $$ > pid; sleep 300' & sleep 300""")
        pid = int(until(lambda: pid_file.exists() and pid_file.read_text()))
        bot.say("/stop")
        until(lambda: not is_running(pid))
        bot.say("SAY: still here")
        until(lambda: len(bot.replies()) == 2)
        assert bot.replies()[0] == "Stopped."
        assert bot.replies()[1].endswith("still here")


def test_being_signed_out_is_one_sentence_with_the_fix(real):
    real.use(bypass=False)
    assert " is not signed in: run `" in real.cli("chat", "FAIL: 401", code=1).stdout


def test_of_skills_that_share_a_name_the_agent_gets_those_that_the_viewer_says(real, monkeypatch):
    real.use(bypass=False)
    monkeypatch.setenv("HOME", str(real.user_home))
    provider = BUILT_IN[real.provider]
    workspace = real.home.workspace("default") / "skills"
    user = provider.skill_folders()[0]
    others = [real.user_home / ".agents/skills", real.user_home / ".claude/skills"]
    folders = {"aa": [workspace, real.home.skills], "bb": [workspace, user], "cc": others[:1]}
    folders |= {"dd": [real.home.skills, user], "ee": others[1:]}
    for name, roots in folders.items():
        for number, root in enumerate(roots):
            (root / name).mkdir(parents=True)
            header = f"---\nname: {name}\ndescription: {name}-{number}-mark\n---\nNothing.\n"
            (root / name / "SKILL.md").write_text(header)

    real.cli("chat", "SAY: hello")
    seen = json.dumps(real.model.requests[0])
    judged = loading(find_skills(real.home, "default"), provider)
    loaded = [
        each.skill for each in judged if each.is_loaded is not False and each.skill.name in folders
    ]
    if real.provider == "codex":  # It lists them by path alone.
        listed = set(re.findall(r"(r\d+)/(\w\w)/SKILL", seen))
        assert sorted(name for _, name in listed) == sorted(skill.name for skill in loaded)
    elif real.provider == "opencode":  # Which one it takes differs from start to start.
        assert sorted(re.findall(r"(\w\w)-\d-mark", seen)) == sorted(
            {skill.name for skill in loaded}
        )
    else:
        assert set(re.findall(r"\w\w-\d-mark", seen)) == {skill.description for skill in loaded}
