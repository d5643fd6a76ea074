"""A skill, and the official catalog of optional ones."""

import re
from datetime import datetime
from pathlib import Path
from typing import Literal

from attrs import Factory, frozen

from enso.core.text import KEBAB

INSTRUCTIONS = "SKILL.md"
RECEIPT = ".enso-receipt.json"
MAX_FILES = 200
_PLAIN_PATH = re.compile(r"[\w-][\w. -]{0,99}(/[\w-][\w. -]{0,99}){0,9}", re.ASCII)

Scope = Literal["workspace", "enso", "user"]
Origin = Literal["bundled", "catalog", "local"]


@frozen
class Skill:
    """A skill, named by its directory. A provider may ignore one that has `problems`."""

    name: str
    description: str
    scope: Scope
    workspace: str | None
    path: Path
    origin: Origin
    declared_name: str
    problems: list[str]
    warnings: list[str]

    @property
    def names(self) -> set[str]:
        """The directory's name and the header's, since providers differ on which they use."""
        return {self.name.lower(), (self.declared_name or self.name).lower()}


def is_reserved(name: str) -> bool:
    return name == "enso" or name.startswith("enso-")


@frozen
class Offer:
    """A skill in the catalog. Its names become paths, so only plain ones are taken."""

    name: str
    description: str
    files: list[str]
    requires: list[str] = Factory(list)

    def __attrs_post_init__(self) -> None:
        for name in (self.name, *self.requires):
            if not KEBAB.fullmatch(name) or len(name) > 64:
                raise ValueError(f"{name[:80]!r} is not a skill's name")
        for path in self.files:
            if not _PLAIN_PATH.fullmatch(path):
                raise ValueError(f"{path[:80]!r} is not a plain path below {self.name}/")
        if INSTRUCTIONS not in self.files or len(self.files) > MAX_FILES:
            raise ValueError(f"files must hold {INSTRUCTIONS}, and at most {MAX_FILES} paths")


@frozen
class Catalog:
    schema_version: Literal[1]
    skills: list[Offer]


@frozen
class Receipt:
    name: str
    repository: str
    commit: str
    installed_at: datetime
    files: dict[str, str]  # The SHA-256 of each, as fetched.
