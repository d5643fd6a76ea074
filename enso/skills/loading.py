"""Which of a workspace's skills one agent CLI really gets."""

import os

from attrs import frozen

from enso.providers.base import Provider
from enso.skills.model import Skill


@frozen
class Loading:
    """`is_loaded` is None where nobody knows. `remark` is empty for a skill that has no rival."""

    skill: Skill
    is_loaded: bool | None
    remark: str


def loading(skills: list[Skill], provider: Provider) -> list[Loading]:
    """The skills that this CLI looks at, each with what becomes of it."""
    seen = [skill for skill in skills if _is_seen(skill, provider)]
    return [_judge(skill, seen, provider) for skill in seen]


def _is_seen(skill: Skill, provider: Provider) -> bool:
    if skill.scope != "user" or not provider.skill_folders():
        return True
    # One skill may be linked into several CLIs' folders, and is then listed under only one.
    copies = (os.path.realpath(folder / skill.name) for folder in provider.skill_folders())
    return os.path.realpath(skill.path) in copies


def _judge(skill: Skill, seen: list[Skill], provider: Provider) -> Loading:
    rivals = [other for other in seen if other.names & skill.names]
    order = provider.skill_precedence
    if len(rivals) == 1:
        return Loading(skill, True, "")
    shared = "Another skill has this name"
    if order is None:
        return Loading(skill, None, f"{shared}, and {provider.title} may get either.")
    ranked = [each for each in rivals if each.scope in order]
    if skill not in ranked or len(ranked) == 1:
        return Loading(skill, True, f"{shared}, and {provider.title} gets both.")
    winner = min(ranked, key=lambda each: order.index(each.scope))
    if winner is skill:
        return Loading(skill, True, f"{shared}, and {provider.title} gets this one.")
    return Loading(skill, False, f"{provider.title} gets {winner.path} in place of this one.")
