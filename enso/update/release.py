"""Making a release: `python -m enso.update.release SOURCE OUT`. OUT is then a feed."""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.files import read_text, sha256, write_atomic
from enso.install.model import BASE, Artifact, Manifest, precedence
from enso.update.feed import MANIFEST
from enso.update.staging import find_uv

EXTRAS = ("web",)
_INDEX = "If it could not reach a package index, set UV_DEFAULT_INDEX to the one that you use."


def build(source: Path, out: Path, uv: str | None = None) -> Manifest:
    uv = uv or find_uv()
    if not uv:
        raise EnsoError("Making a release needs uv.", hint="Install it: make dev")
    project = tomllib.loads(read_text(source / "pyproject.toml"))["project"]
    version = project["version"]
    python = project["requires-python"]
    precedence(version)
    with tempfile.TemporaryDirectory() as scratch:
        _uv(uv, source, "build", "--wheel", "--no-cache", "--out-dir", scratch)
        [built] = Path(scratch).glob("*.whl")
        wheel = _publish(out, built.name, built.read_bytes())
    requirements = {
        name: _publish(out, f"requirements-{version}-{name}.txt", _pin(uv, source, name, python))
        for name in (BASE, *EXTRAS)
    }
    return publish_manifest(out, Manifest(1, version, python, wheel, requirements))


def publish_manifest(out: Path, manifest: Manifest) -> Manifest:
    """Write the manifest. This comes last, so that a feed never names a file that it lacks."""
    write_atomic(out / MANIFEST, json.dumps(json.loads(to_json(manifest)), indent=2) + "\n")
    return manifest


def _pin(uv: str, source: Path, extra: str, python: str) -> bytes:
    """List the dependencies with versions and hashes for every platform, with no index's URL."""
    return _uv(
        uv,
        source,
        *("pip", "compile", "pyproject.toml", "--universal", "--generate-hashes"),
        *("--no-header", "--no-annotate", "--python-version", python.removeprefix(">=")),
        *([] if extra == BASE else ["--extra", extra]),
    )


def _publish(out: Path, name: str, data: bytes) -> Artifact:
    write_atomic(out / name, data)
    return Artifact(name, sha256(data), len(data))


def _uv(uv: str, source: Path, *arguments: str) -> bytes:
    done = subprocess.run([uv, "--quiet", *arguments], cwd=source, stdout=subprocess.PIPE)
    if done.returncode:
        raise EnsoError(f"`uv {' '.join(arguments[:2])}` failed.", hint=_INDEX)
    return done.stdout


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        sys.exit("Usage: python -m enso.update.release SOURCE OUT")
    source, out = (Path(argument).resolve() for argument in arguments)
    try:
        print(f"Enso {build(source, out).version}: {out / MANIFEST}")
    except (EnsoError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
