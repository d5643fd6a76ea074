"""Turning voice notes into the text of their message."""

import logging
import os
import shlex
from pathlib import Path

from attrs import evolve

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.text import as_data, duration
from enso.engine import Env
from enso.transports.base import Prepared

MARK = "[Voice note, transcribed]"
TIMEOUT = 300
log = logging.getLogger(__name__)


async def transcribe(
    env: Env, command: str, workspace: str, text: str, prepared: Prepared
) -> tuple[str, Prepared]:
    """The message with its transcripts. A note that yields none stays an attachment."""
    said = [text]
    context = [prepared.context]
    files = list(prepared.files)
    failures = list(prepared.failures)
    for audio in [*prepared.voice, *prepared.quoted_voice]:
        try:
            words = await _listen(env, command, workspace, audio)
        except EnsoError as error:
            log.warning("agent.transcribe failed: %s", error)
            failures.append(f"transcribing {audio.name} with agent.transcribe: {error}")
            continue
        files.remove(audio)
        if audio in prepared.voice:
            said.append(f"{MARK}\n{words}")
        else:  # Someone else's words must not become the sender's.
            context.append(f"{audio.name}, transcribed:\n{as_data(words)}")
    prepared = evolve(prepared, files=files, failures=failures, context=_joined(context))
    return _joined(said), prepared


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))


async def _listen(env: Env, command: str, workspace: str, audio: Path) -> str:
    try:
        words = shlex.split(command if "{file}" in command else f"{command} {{file}}")
    except ValueError as error:
        raise EnsoError(f"The command cannot be read ({error}).") from None
    done = await processes.run(
        [os.path.expanduser(word).replace("{file}", str(audio)) for word in words],
        cwd=env.home.workspace(workspace),
        env=env.child_env(workspace, {}),
        timeout=TIMEOUT,
    )
    if done.timed_out:
        raise EnsoError(f"It took longer than {duration(TIMEOUT)}.")
    if not done.ok:
        raise EnsoError(f"It exited with status {done.exit_code}. {done.stderr.strip()[-200:]}")
    if not done.stdout.strip():
        raise EnsoError("It heard no words.")
    return done.stdout.strip()
