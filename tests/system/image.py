"""The guest's disk: the base system, two clones of this checkout, and the wheels that they need."""

import shutil
import subprocess
import sys
from pathlib import Path

from enso.core.files import sha256
from tests.support.harness import ROOT
from tests.upkeep.releases import NEXT_SCHEMA, copy_source

CACHE = ROOT / ".cache/system"
BASE = CACHE / "base"
OLD, NEW = "90.0.0", "90.1.0"

# The guest has no wheels for other platforms.
_ONLY_THE_GUEST = """
[tool.uv]
environments = ["{}"]
""".format(
    "sys_platform == 'linux' and os_name == 'posix' and python_version == '3.11' and "
    "implementation_name == 'cpython' and platform_python_implementation == 'CPython'"
)
_SETTINGS = {
    "etc/pip.conf": "[global]\nno-index = true\nfind-links = /opt/wheels\n",
    "etc/uv/uv.toml": 'no-index = true\nfind-links = ["/opt/wheels"]\n',
}
# Compiling an environment takes an emulator many minutes. So both are built here, and the guest's
# own `make install` finds them whole, as a second attempt would.
_BUILD_ENVIRONMENTS = """
chown -R owner: /home/owner
mount -t proc proc /proc
su - owner -c 'make -C new install && make -C old install'
cd /home/owner
rm .local/bin/enso .enso/runtime/current .enso/runtime/install.json
"""


def build():
    """Return the disk's image, which is made again when any of the source has changed."""
    image = CACHE / f"{_digest()}.img"
    if image.exists():
        return image
    for stale in CACHE.glob("*.img"):
        stale.unlink()
    root = CACHE / "root"
    shutil.rmtree(root, ignore_errors=True)
    _run("cp", "-a", BASE, root)
    shutil.copytree(_wheels(), root / "opt/wheels")
    shutil.copy(Path(__file__).with_name("agent.py"), root / "opt")
    for name, text in _SETTINGS.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    _clone(root / "home/owner/old", OLD)
    new = _clone(root / "home/owner/new", NEW)
    (new / f"enso/store/migrations/{NEXT_SCHEMA:04}_test.sql").write_text(
        "CREATE TABLE _enso_x (x);"
    )
    _run("unshare", "--mount", "chroot", root, "sh", "-ec", _BUILD_ENVIRONMENTS)
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, draft := CACHE / "draft.img", "3G")
    shutil.rmtree(root)
    return draft.rename(image)


def _digest():
    files = [ROOT / "Makefile", ROOT / "pyproject.toml", CACHE / "base.stamp", Path(__file__)]
    files += [Path(__file__).with_name("agent.py"), *ROOT.glob("enso/**/*"), *ROOT.glob("actors/*")]
    sources = sorted(path for path in files if path.is_file() and path.suffix != ".pyc")
    return sha256(b"".join(path.read_bytes() for path in sources))[:12]


def _clone(target, version):
    copy_source(target, version)
    with (target / "pyproject.toml").open("a") as project:
        project.write(_ONLY_THE_GUEST)
    return target


def _wheels():
    folder = CACHE / "wheels"
    glibc = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 37)]
    for_the_guest = [*glibc, "--platform=manylinux2014_x86_64", "--python-version=3.11"]
    wanted = [f"{ROOT}[web]", "hatchling", "editables", "uv"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    _run(*pip, *for_the_guest, "--dest", folder, *wanted)
    return folder


def _run(*argv):
    subprocess.run(argv, check=True)
