"""Installing local transcription: Whisper in an environment of its own, run once for each note."""

import os
import shlex
import shutil
import sys
import wave
from pathlib import Path
from typing import Any

import trio
from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.locks import waiting_for
from enso.install.detached import last_words
from enso.operations import Env, needs_consent, operation

DEFAULT_MODEL = "openai/whisper-small"
PACKAGES = ("faster-whisper>=1.1,<2", "safetensors")
STEP_SECONDS = 3600
_SCRIPT = "whisper_script.py"


@frozen
class Install:
    model: str = DEFAULT_MODEL
    folder: str | None = None  # A model that is on this machine already.


@frozen
class Installed:
    ok: bool
    path: Path
    command: str
    replaced: str | None  # What `agent.transcribe` was before, if it was something else.


@operation(
    "upkeep.voice.install",
    effect=needs_consent("Install local transcription, and set agent.transcribe"),
    needs_db=False,
)
async def install(request: Install, env: Env) -> Installed:
    """Build it in a draft folder, so that a failure leaves an earlier installation working."""
    earlier = env.config.agent.transcribe
    if request.folder and not Path(request.folder, "model.safetensors").is_file():
        raise EnsoError(f"{request.folder} has no model.safetensors, so it is not a Whisper model.")
    target = env.home.runtime / "voice"
    draft = target.with_suffix(".draft")
    async with waiting_for(target.with_suffix(".lock")):
        try:
            await _remove(draft)
            await _build(request, draft, env)
            await _remove(target)
            draft.rename(target)
        finally:
            await _remove(draft)
    command = shlex.join([*_script_in(target), "transcribe"])

    def use_it(document: dict[str, Any]) -> None:
        document.setdefault("agent", {})["transcribe"] = command

    await env.source.edit(use_it)
    return Installed(True, target, command, earlier if earlier != command else None)


async def _build(request: Install, draft: Path, env: Env) -> None:
    async def step(doing: str, *argv: str) -> None:
        await env.emit({"step": doing})
        done = await processes.run(argv, cwd=draft, env=os.environ, timeout=STEP_SECONDS)
        if not done.ok:
            raise EnsoError(f"{doing} failed, so nothing was changed: {last_words(done)}")

    draft.mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name(_SCRIPT), draft / _SCRIPT)
    script = _script_in(draft)
    pip = [script[0], "-I", "-m", "pip", "install", "--quiet"]
    await step("Making an environment", sys.executable, "-I", "-m", "venv", str(draft))
    await step("Installing faster-whisper", *pip, *PACKAGES)
    download = draft / "download"
    if not request.folder:
        model = request.model if "/" in request.model else f"openai/whisper-{request.model}"
        await step(f"Downloading {model}", *script, "download", model, str(download))
    await step("Converting the model", *script, "convert", request.folder or str(download))
    await _remove(download)
    await step("Trying it", *script, "transcribe", str(_write_silence(draft / "silence.wav")))


def _script_in(folder: Path) -> list[str]:
    return [str(folder / "bin" / "python"), "-I", str(folder / _SCRIPT)]


def _write_silence(path: Path) -> Path:
    with wave.open(str(path), "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(2)
        sound.setframerate(16_000)
        sound.writeframes(bytes(32_000))
    return path


async def _remove(folder: Path) -> None:
    """Cancelling does not cut this short."""
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(lambda: shutil.rmtree(folder, ignore_errors=True))
