"""Enso's instructions for an agent in a repository, where its CLI would not find them itself."""

from contextlib import suppress
from pathlib import Path

import apsw
import trio
from attrs import evolve

from enso.chat import session_store
from enso.chat.model import ChatTurn
from enso.core.errors import EnsoError
from enso.core.files import read_text, sha256, write_atomic
from enso.core.text import one_line
from enso.engine import Env
from enso.home.paths import Home
from enso.providers.base import Provider
from enso.providers.catalog import provider_for
from enso.providers.model import Outcome, Turn
from enso.skills.model import INSTRUCTIONS
from enso.skills.scopes import MAX_DESCRIPTION, find_skills

HEADING = "[Standing instructions — from Enso, for this whole session]"
# Bytes. The agent is told to read a longer file, since a command line may have to hold the text.
MAX_INCLUDED = 32 * 1024
_REPOSITORY = """\
# In a repository

Your working directory is not the workspace but the Git repository {repository}, which the person \
chose for this conversation. Follow its own instructions too.

The workspace is {workspace}. That is where `drafts/`, `uploads/` and `knowledge/` are, so name \
those by their full paths, and put nothing of Enso's into the repository.

Enso ends your reply with a list of the files that you changed, and the person can ask it for the \
diff. Commit only when you are asked to."""


async def add_to(request: Turn, env: Env, turn: ChatTurn) -> Turn:
    """Give them to the CLI, and put them in the prompt if its session would not hear of them."""
    provider = provider_for(env.config, request.agent.provider)
    text = await trio.to_thread.run_sync(_compose, env.home, turn, provider)
    # Named after its digest, so that a change to the text replaces a warm process.
    file = env.home.runtime / "instructions" / f"{sha256(text)[:32]}.md"
    if not file.exists():
        await trio.to_thread.run_sync(write_atomic, file, text, 0o600)
    request = evolve(request, instructions=file)
    if provider.takes_instructions == "always":
        return request
    if request.session is None:
        has_them = provider.takes_instructions == "at_start"
    else:
        known = await env.db.read(session_store.known, provider.name, request.session.id)
        has_them = known is not None and known.instructions == file.stem
    if has_them:
        return request
    return evolve(request, prompt=f"{HEADING}\n{text}\n\n{request.prompt}")


def note_given(db: apsw.Connection, request: Turn, outcome: Outcome) -> None:
    """Record that a session has them. One that replaced a lost session may not have."""
    if request.instructions is None or outcome.session is None:
        return
    if outcome.status == "ok" and not outcome.session_lost:
        digest = request.instructions.stem
        session_store.note_instructions(db, outcome.agent.provider, outcome.session.id, digest)


def _compose(home: Home, turn: ChatTurn, provider: Provider) -> str:
    workspace = home.workspace(turn.workspace)
    parts = [
        _included(home.root / "AGENTS.md"),
        _included(workspace / "AGENTS.md"),
        _REPOSITORY.format(repository=turn.repository, workspace=workspace),
    ]
    if not provider.loads_skills_anywhere:
        parts.append(_skills(home, turn.workspace))
    return "\n\n".join(filter(None, parts)).replace("\0", "")


def _included(path: Path) -> str:
    if not path.is_file():
        return ""
    with suppress(EnsoError):
        return read_text(path, MAX_INCLUDED).strip()
    return f"Before anything else, read {path}, which has more of your instructions."


def _skills(home: Home, workspace: str) -> str:
    lines = []
    for skill in find_skills(home, workspace, user=False):
        if not skill.problems:
            purpose = one_line(skill.description, MAX_DESCRIPTION)
            lines.append(f"- {skill.name} ({skill.path / INSTRUCTIONS}): {purpose}")
    if not lines:
        return ""
    return "\n".join(["# Enso's skills", "", "When one fits the work, read its file.", "", *lines])
