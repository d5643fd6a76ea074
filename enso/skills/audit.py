"""Whether each skill will load, and under a name of its own."""

from collections.abc import Iterator
from itertools import combinations

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.skills.model import INSTRUCTIONS, Skill, is_reserved
from enso.skills.scopes import find_skills


def audit_skills(home: Home, only: str | None = None) -> list[Finding]:
    """Find collisions, reserved names and broken skills, in one workspace or in all."""
    skills = find_skills(home, only)
    by_name: dict[str, list[Skill]] = {}
    for skill in skills:
        for name in sorted(skill.names):
            by_name.setdefault(name, []).append(skill)
    own = [finding for skill in skills if skill.scope != "user" for finding in _judge(skill)]
    return own + [each for name, group in by_name.items() for each in _collisions(name, group)]


def _judge(skill: Skill) -> Iterator[Finding]:
    area = f"skill {skill.name}"
    file = skill.path / INSTRUCTIONS
    for problem in skill.problems:
        fix = f"A skill's {INSTRUCTIONS} starts with its name and description between --- lines."
        yield Finding("error", area, f"{file}: {problem}", fix)
    for warning in skill.warnings:
        yield Finding("warning", area, f"{file}: {warning}")
    if skill.origin == "local" and any(map(is_reserved, skill.names)):
        problem = f"{skill.path} uses a name reserved for what Enso installs"
        yield Finding("error", area, problem, "Rename it: neither enso nor enso-* is free.")


def _collisions(name: str, group: list[Skill]) -> Iterator[Finding]:
    """Report skills of one name that one agent would see together. The nearest comes first."""
    for near, far in combinations(group, 2):
        if near.scope == "user" or far.workspace not in (None, near.workspace):
            continue
        problem = f"name collision: {near.path} and {far.path} are both {name}"
        fix = "Rename one of them; which of the two loads depends on the provider."
        yield Finding("warning" if far.scope == "user" else "error", f"skill {name}", problem, fix)
