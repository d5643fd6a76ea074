"""Turning voice notes into the text of their message."""

import logging
import os
import shlex
from pathlib import Path

import apsw
from attrs import evolve

from enso.config.model import Config
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.text import as_data, duration
from enso.core.times import now
from enso.operations import Env, Nothing, needs_consent, operation, perform
from enso.outbox import store as outbox
from enso.outbox.model import Action, Offer
from enso.store.marks import set_mark
from enso.transports.base import Incoming, Prepared

MARK = "[Voice note, transcribed]"
TIMEOUT = 300
log = logging.getLogger(__name__)


def offer_if_missing(db: apsw.Connection, message: Incoming, config: Config) -> None:
    """Offer transcription to an owner whose voice note has none, once a day in each chat."""
    origin = message.origin
    has_voice = any(each.is_voice and not each.source for each in message.attachments)
    if not has_voice or config.agent.transcribe or origin.account not in config.owners:
        return
    if set_mark(db, f"voice:offered:{origin.place.chat}", f"{now().astimezone(config.zone):%F}"):
        text = (
            "I cannot turn voice notes into text yet, so the agent gets only the recording. "
            "Install transcription? It runs on Enso's machine, and downloads about 1 GB."
        )
        offer = Offer(text, [Action("Install", "chat.install_voice")], "voice", origin.user_id)
        outbox.add_reply(db, origin.place, offer, None)


@operation("chat.install_voice", effect=needs_consent("Install local transcription"))
async def install(request: Nothing, env: Env) -> str:
    """The offer's button. It must not replace a command that the owner has set since."""
    if not env.config.agent.transcribe:
        await perform("upkeep.voice.install", {}, env)
    return "Voice notes are now transcribed. Send yours again."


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
