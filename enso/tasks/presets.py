"""Ready-made workflows, and the prompts that stage jobs start with."""

import re
from typing import Any

# The files through which common tools are told what to check.
CHECK_FILES = [
    "Makefile",
    "GNUmakefile",
    "justfile",
    "package.json",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    "conftest.py",
    "ruff.toml",
    ".ruff.toml",
    "eslint.config.*",
    "Cargo.toml",
]
_INTERPRETER = re.compile(r"(.*/)?(ba|z|da)?sh|(.*/)?python[0-9.]*|node|ruby|perl")

PROMPTS = {
    "plan": """\
Work out how this task should be done. Read the code that it touches, and change nothing.

Hand on a short plan: the files to change, the approach, and how the result will be tested.
If the request is too unclear to plan, block the task with your question.""",
    "implement": """\
Carry out this task in its worktree, following the plan and any objection from review.

Add or update tests with the change. Make the checks pass by fixing the code, never by weakening
the checks. Hand on what you changed and what a reviewer should look at closely.""",
    "review": """\
Review the task's branch against its spec, as someone who did not write it. Change nothing.

The checks have passed, so look for what they cannot see: a requirement that was missed, a bug,
a test that proves nothing. Return the task with specific objections, or advance it with a summary
of the change for the person who asked for it.""",
}
ANY_STAGE = """\
Do the part of this task that belongs to its present stage, and no more.

Hand on the result: whoever comes next knows only the task and your message."""


def dev(commands: dict[str, str]) -> list[Any]:
    """The stages of the `dev` preset as config.json has them, given each check's command."""
    checks = [
        {"name": name, "command": command, "protect": [*CHECK_FILES, *scripts(command)]}
        for name, command in commands.items()
    ]
    return [
        {"name": "plan", "worktree": False},
        {"name": "implement", "worktree": True, "checks": checks, "max_repairs": 2},
        {"name": "review", "worktree": True, "return_to": "implement", "max_returns": 2},
        {"name": "integrate", "integrate": True, "return_to": "implement"},
    ]


def scripts(command: str) -> list[str]:
    """The repository's own scripts that a command runs, as in `./check` or `sh ci/test.sh`."""
    found = []
    for part in re.split(r"[;&|\n]+", re.sub(r"[\"'()]", "", command)):
        words = [word for word in part.split() if not re.match(r"\w+=", word)]
        if words and _INTERPRETER.fullmatch(words[0]) and not {"-c", "-m"} & set(words):
            found += [word for word in words[1:] if not word.startswith("-")][:1]
        elif words and "/" in words[0]:
            found.append(words[0])
    return [path.removeprefix("./") for path in found if not path.startswith(("/", "~", "$"))]
