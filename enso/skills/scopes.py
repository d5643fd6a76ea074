"""Finding the skills an agent can see: its workspace's, the home's and the user's own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from enso.core.errors import EnsoError, Invalid
from enso.core.files import read_text
from enso.home.bundles import BUNDLED
from enso.home.paths import Home
from enso.providers.catalog import PROVIDERS
from enso.skills.model import INSTRUCTIONS, RECEIPT, Origin, Scope, Skill

MAX_DESCRIPTION = 1024  # The Agent Skills format's limit.


def find_skills(home: Home, workspace: str | None = None, *, user: bool = True) -> list[Skill]:
    """List skills, nearest scope first. Without a `workspace`, every workspace's are listed."""
    names = [workspace] if workspace else home.workspace_names()
    found = [
        read_skill(home, path, "workspace", name)
        for name in names
        for path in _directories(home.workspace(name) / "skills")
    ]
    return found + home_skills(home) + (user_skills(home) if user else [])


def home_skills(home: Home) -> list[Skill]:
    return [read_skill(home, path, "enso") for path in _directories(home.skills)]


def user_skills(home: Home) -> list[Skill]:
    """List the skills in the CLIs' own folders. One that is linked into several is listed once."""
    seen = {os.path.realpath(path) for path in _directories(home.skills)}
    found = []
    for folder in _user_folders():
        for path in _directories(folder):
            if os.path.isfile(path / INSTRUCTIONS) and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                found.append(read_skill(home, path, "user"))
    return found


def read_skill(home: Home, path: Path, scope: Scope, workspace: str | None = None) -> Skill:
    """Read a skill. One that cannot be read is still returned, with its problems."""
    from enso.core import frontmatter  # It brings YAML, which is slow to import.

    try:
        document = frontmatter.parse(_text(path), str(path / INSTRUCTIONS))
        fields = {key: value for key, value in document.fields.items() if isinstance(value, str)}
        problems = [f"the header needs a {k}" for k in ("name", "description") if k not in fields]
        warnings = list(document.warnings)
    except EnsoError as error:
        fields = {}
        warnings = []
        if isinstance(error, Invalid):
            problems = error.problems
        else:
            problems = [str(error)]
    name = fields.get("name", "").strip()
    description = fields.get("description", "").strip()
    if name and name != path.name:
        warnings.append(f"the name is {name}, but the directory is {path.name}")
    if len(description) > MAX_DESCRIPTION:
        warnings.append(f"the description is over {MAX_DESCRIPTION:,} characters")
    origin = _origin(home, path) if scope == "enso" else "local"
    return Skill(path.name, description, scope, workspace, path, origin, name, problems, warnings)


def instructions(skill: Skill) -> str:
    from enso.core import frontmatter

    try:
        return frontmatter.split(_text(skill.path))[1].strip()
    except EnsoError:
        return ""  # The skill's problems say why.


def _text(skill: Path) -> str:
    if not os.path.isfile(skill / INSTRUCTIONS):
        raise EnsoError(f"there is no {INSTRUCTIONS}")
    return read_text(skill / INSTRUCTIONS)


def _origin(home: Home, path: Path) -> Origin:
    if (path / RECEIPT).is_file():
        return "catalog"
    with suppress(EnsoError):  # An earlier release may have bundled it.
        if f'"skills/{path.name}/{INSTRUCTIONS}"' in read_text(home.bundles):
            return "bundled"
    if (BUNDLED / "skills" / path.name).is_dir():
        return "bundled"
    return "local"


def _directories(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if p.name[0] != "." and os.path.isdir(p))
    except OSError:
        return []


def _user_folders() -> Iterator[Path]:
    yield Path.home() / ".agents" / "skills"
    for provider in PROVIDERS:
        yield from provider.skill_folders()
