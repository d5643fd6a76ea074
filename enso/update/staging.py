"""Building a release's Python environment with uv, beside the one in use."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from enso.core import processes
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.text import one_line
from enso.install.detached import last_words
from enso.install.durable import STAGED
from enso.install.model import Install, Manifest
from enso.install.runtime import Runtime
from enso.update import feed

BUILD_SECONDS = 1200


async def stage(runtime: Runtime, manifest: Manifest, install: Install, downloads: Path) -> None:
    """Fetch, check and install a release. A half-built environment is never taken for whole."""
    wheel = await feed.download(install.feed, manifest.wheel, downloads)
    pins = [await feed.download(install.feed, a, downloads) for a in manifest.pins(install.extras)]
    target = runtime.releases / install.release
    python = runtime.python(install.release)
    if (target / STAGED).exists():
        with suppress(EnsoError):
            await _check_version(runtime, python, manifest)
            return
    shutil.rmtree(target, ignore_errors=True)
    uv = await own_uv(runtime)
    into = ("pip", "install", "--python", python, "--compile-bytecode", "--no-deps")
    try:
        await _run(runtime, uv, "venv", "--no-project", "-p", manifest.requires_python, target)
        await _run(
            runtime,
            uv,
            *into,
            "--require-hashes",
            *(f"--requirement={p.name}" for p in pins),
            cwd=downloads,
        )
        await _run(runtime, uv, *into, wheel)
        await _check_version(runtime, python, manifest)
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
    write_atomic(target / STAGED, to_json(manifest))


async def _check_version(runtime: Runtime, python: Path, manifest: Manifest) -> None:
    """Raise unless the release states its version. One that is not marked first syncs itself."""
    stated = await stated_version(runtime, python)
    if stated != manifest.version:
        raise EnsoError(f"The wheel is enso {one_line(stated)}, not {manifest.version}.")


async def stated_version(runtime: Runtime, python: Path) -> str:
    printed = await _run(runtime, python, "-I", "-m", "enso", "--version")
    return printed.strip().rpartition(" ")[2]


def find_uv() -> str | None:
    beside = os.path.dirname(sys.executable)
    return shutil.which("uv", path=beside) or shutil.which("uv")


async def own_uv(runtime: Runtime) -> Path:
    """Return a uv kept in runtime/tools, so that updates depend on nothing outside the home."""
    tools = runtime.root / "tools"
    uv = tools / "bin" / "uv"
    with suppress(EnsoError):  # It may be missing, or have been emptied by a power cut.
        await _run(runtime, uv, "--version")
        return uv
    # Only the program itself can be copied; a version manager's shim is a script.
    found = find_uv()
    if found and not (program := Path(found).read_bytes()).startswith(b"#!"):
        write_atomic(uv, program, 0o755)
    else:
        await _run(runtime, sys.executable, "-I", "-m", "venv", "--clear", tools)
        await _run(runtime, tools / "bin" / "python", "-I", "-m", "pip", "install", "uv")
    return uv


async def _run(runtime: Runtime, *argv: str | Path, cwd: Path | None = None) -> str:
    env = {"UV_PYTHON_INSTALL_DIR": str(runtime.root / "python")} | dict(os.environ)
    env["UV_NO_CACHE"] = "1"  # uv never syncs its cache, and would install what a power cut left.
    env.pop("VIRTUAL_ENV", None)
    # uv downloads a Python only if the one that runs Enso now is too old.
    env["PATH"] = f"{sys.base_prefix}/bin{os.pathsep}{env.get('PATH', os.defpath)}"
    words = [str(word) for word in argv]
    done = await processes.run(words, cwd=cwd or runtime.root, env=env, timeout=BUILD_SECONDS)
    if not done.ok:
        command = " ".join([Path(words[0]).name, *words[1:3]])
        raise EnsoError(f"`{command}` failed: {last_words(done)}")
    return done.stdout
