"""What every sandbox may read of this machine: the system, the toolchains and Enso's own code."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from enso.core.folders import resolved

IS_MAC = sys.platform == "darwin"
_SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix", "/gnu", "/snap", "/home/linuxbrew", "/run/current-system", "/var/cache/fontconfig"),
    *("/System", "/Library", "/Applications", "/private/var/db", "/private/var/select"),
)
SYSTEM = tuple(map(Path, _SYSTEM_FOLDERS))
# Under the owner's home. Where a tool keeps a token beside its programs, only the latter are named.
_TOOLCHAINS = (
    *(".pyenv", ".nvm", ".rustup", ".cargo/bin", ".rbenv", ".rvm", ".sdkman/candidates", ".ghcup"),
    *(".asdf", ".tool-versions", ".volta", ".fnm", ".bun/bin", ".deno/bin", "go/bin", "sdk"),
    *(".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/virtualenvs", ".virtualenvs"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/fnm", ".local/share/mise"),
    *(".local/share/pnpm", ".cache/pypoetry/virtualenvs", ".conda/envs", ".nix-profile"),
    *("miniconda3", "miniforge3", "anaconda3", "micromamba", "Library/Python", "Library/pnpm"),
    *(".config/git/ignore", ".config/git/attributes"),
)
_MOVED_TOOLCHAINS = ("PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "JAVA_HOME", "GOROOT", "CONDA_PREFIX")
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
)
_GIT_SETTINGS = (".gitconfig", ".config/git/config")
_CREDENTIAL = re.compile(rb"(?i)token|pass(word)?\s*=|extraheader|https?://[^/\s]*@")


def user_home(environ: Mapping[str, str]) -> Path:
    return resolved(environ.get("HOME") or Path.home())


def readable(environ: Mapping[str, str]) -> Iterator[Path]:
    """The paths that may be read. Some may not exist, and the caller leaves out what is private."""
    home = user_home(environ)
    yield from SYSTEM
    yield resolved("/etc/resolv.conf")  # It often leads into /run.
    yield from (home / name for name in _TOOLCHAINS)
    for name in (*_MOVED_TOOLCHAINS, *CERTIFICATES):
        yield Path(environ.get(name, ""))
    for folder in map(Path, environ.get("PATH", "").split(os.pathsep)):
        yield folder
        yield from _prefix_of(folder)
    yield from (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2])
    for name in _GIT_SETTINGS:
        with suppress(OSError):
            if not _CREDENTIAL.search((home / name).read_bytes()):
                yield home / name


def installation(program: str, environ: Mapping[str, str]) -> list[Path]:
    """What a program needs in order to start, by whichever links it is reached."""
    found = shutil.which(program, path=environ.get("PATH"))
    if found is None:
        return []
    target = resolved(found)
    packages = [folder for folder in target.parents if folder.name == "node_modules"]
    return [Path(found), target, *(packages[-1:] or [target.parent]), *_prefix_of(target.parent)]


def _prefix_of(folder: Path) -> Iterator[Path]:
    """The virtual environment or the Node.js that a folder of programs belongs to, if any."""
    prefix = folder.parent
    if os.path.exists(prefix / "pyvenv.cfg"):
        yield prefix
    elif os.path.isdir(prefix / "lib/node_modules"):
        yield prefix / "lib/node_modules"
