"""Finding the jobs, beats and reminders that still mention a fact which has changed."""

import re
from collections.abc import Iterator
from contextlib import suppress

import apsw

from enso.beats import store as beats
from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.core.text import one_line
from enso.engine import Env
from enso.jobs import files, guests
from enso.jobs.model import Job
from enso.memory.english import STOP_WORDS
from enso.memory.words import JOIN, fold, tokens

MAX_NAMED = 10
# A new note often keeps the old fact as history: "Lives in York, having moved from Leeds."
_PAST = re.compile(
    r"\b(from|formerly|previously|no longer|used to|instead of|was|not|left|until)\b[^.,;()]*",
    re.IGNORECASE,
)


def work_mentioning(db: apsw.Connection, env: Env, old: str, new: str) -> list[str]:
    """A sentence for each piece of the caller's work that has a word which no longer holds."""
    outdated = outdated_words(old, new)
    if not outdated:
        return []
    found = []
    for name, command, text in (*_jobs(env), *_beats(db, env)):
        present = set(tokens(text))
        words = ", ".join(word for token, word in outdated.items() if token in present)
        if words:
            found.append(f"The {name} still mentions {words}. See: {command}")
    return found[:MAX_NAMED]


def outdated_words(old: str, new: str) -> dict[str, str]:
    """The words of `old` that `new` no longer states, as they were spelled, by their tokens.

    If some of them are names or numbers, the rest are taken for mere rewording.
    """
    gone = _tokens(old) - _tokens(new)
    gone |= _tokens(_PAST.sub("", old)) - _tokens(_PAST.sub("", new))
    spelled = {fold(word): word for word in re.findall(r"\w+", old)}
    inside_sentences = re.findall(r"(?<=[^.!?\s])\s+(\w+)", old)
    names = {fold(word) for word in inside_sentences if not word.islower()}
    return {token: spelled.get(token, token) for token in sorted(gone & names or gone)}


def _tokens(text: str) -> set[str]:
    words = set(tokens(text, query=True)) - STOP_WORDS
    return {word for word in words if JOIN not in word and (len(word) > 2 or not word.isascii())}


def _is_on_callers_side(workspace: str, env: Env) -> bool:
    """A guest's facts concern their own work, and the owner's concern no guest's."""
    if env.guest_workspace:
        return workspace == env.guest_workspace
    return not env.config.is_for_guests(workspace)


def _jobs(env: Env) -> Iterator[tuple[str, str, str]]:
    for job in files.load_jobs(env.home, env.config):
        if not isinstance(job, Job) or job.name.startswith("enso-"):
            continue
        header = job.header
        is_hidden = env.guest_workspace and not guests.is_theirs(job, env.guest_workspace)
        if is_hidden or not _is_on_callers_side(header.workspace, env):
            continue
        texts = [header.name, job.prompt, header.on_mail or ""]
        for script in filter(None, (header.prerun, header.postrun)):
            with suppress(EnsoError):
                texts.append(read_text(job.directory / script))
        yield f"job {job.name}", f"enso job show {job.name}", "\n".join(texts)


def _beats(db: apsw.Connection, env: Env) -> Iterator[tuple[str, str, str]]:
    for beat in beats.list_beats(db, closed=False):
        if _is_on_callers_side(beat.workspace, env):
            kind = "reminder" if beat.reminder else "beat"
            name = f"{kind} {beat.ref} ({one_line(beat.title, 60)})"
            text = "\n".join((beat.title, beat.instructions, beat.completion, beat.watch or ""))
            yield name, f"enso heartbeat show {beat.ref}", text
