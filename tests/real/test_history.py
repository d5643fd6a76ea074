"""Importing the session files that Claude Code really writes, on a new home's defaults."""

import subprocess

import pytest

from tests.real.person import Person, enso_tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_the_agent_finds_what_was_said_to_claude_code_before(real):
    order = "SAY: The train to Leeds leaves at nine."
    for arguments in (["RUN: echo $((6*7))"], [order, "--continue"]):
        subprocess.run(
            ["claude", "-p", *arguments, "--allowedTools=Bash"],
            env=real.environ,
            cwd=real.user_home,
            stdin=subprocess.DEVNULL,
            check=True,
        )
    real.start_anew()
    person = Person(real)
    person.ask("SAY: Hello.")

    done = real.json("memory", "import", "~/.claude", "--from", "claude-code")
    assert done["warnings"] == ["Left out 1 conversation that Enso itself ran."]
    stored = real.sql("SELECT role, text FROM _enso_messages WHERE transport = 'claude-code'")
    assert [role for role, _ in stored] == ["user", "assistant"] * 2
    assert stored[2:] == [("user", order), ("assistant", order.removeprefix("SAY: "))]
    assert "leaves at nine" in person.ask(enso_tool(real, "memory_search", query="Leeds"))
