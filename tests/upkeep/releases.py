"""Real releases, made from copies of this checkout."""

import os
import re
import shutil

from enso.store.schema import migrations
from enso.update import release
from tests.support.harness import ROOT

NEXT_SCHEMA = max(migrations()) + 1

# The old release kills its helper just after it has journalled what `runtime/die-after` names.
_DIE = """

_record = Runtime.record


def _record_and_die(self, update):
    _record(self, update)
    order = self.root / "die-after"
    if order.exists() and order.read_text() in (*update.steps[-1:], update.state):
        import os

        order.unlink()
        os.kill(os.getpid(), 9)
    return update


Runtime.record = _record_and_die
"""

# The broken one waits in its trial for `runtime/go-on`, and then crashes.
_CRASH = """

def node(env):
    import actors
    import trio

    class Broken(actors.Actor):
        async def start(self, ctx):
            (env.home.runtime / "on-trial").touch()
            while not (env.home.runtime / "go-on").exists():
                await trio.sleep(0.05)
            raise RuntimeError("this release is broken")

        async def receive(self, message, ctx):
            pass

    return actors.Child(actors.Ref("upkeep"), Broken)
"""


def network():
    """The variables through which installers reach their index."""
    wanted = re.compile(r"(?i)^(uv_|pip_|ssl_)|_proxy$|_ca_bundle$")
    return {name: value for name, value in os.environ.items() if wanted.search(name)}


def copy_source(target, version=None):
    for package in ("enso", "actors"):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))
    for name in (
        "Makefile",
        "README.md",
        "pyproject.toml",
        *(p.name for p in ROOT.glob("LICENSE*")),
    ):
        shutil.copy(ROOT / name, target)
    if version:
        project = target / "pyproject.toml"
        project.write_text(
            re.sub('(?m)^version = ".*"', f'version = "{version}"', project.read_text())
        )
    return target


def build_all(folder):
    """Feeds `old`, `new` and `broken` under `folder`."""
    migration = f"enso/store/migrations/{NEXT_SCHEMA:04}_test.sql"
    bundled = {
        "enso/home/bundled/AGENTS.md": "\nNew advice.\n",
        "enso/home/bundled/config.example.json": "\n\n",
        "enso/home/bundled/skills/enso-new/SKILL.md": "---\nname: enso-new\ndescription: N\n---\n",
    }
    ruinous = {migration: "DELETE FROM mine;", "enso/upkeep/news.py": _CRASH}
    additions = {
        "old": ("90.9.0", {"enso/install/runtime.py": _DIE}),
        "new": ("90.10.0", bundled | {migration: "CREATE TABLE _enso_added (x);"}),
        "broken": ("91.0.0", bundled | ruinous),
    }
    for name, (version, texts) in additions.items():
        source = copy_source(folder / f"{name}-source", version)
        for path, text in texts.items():
            (source / path).parent.mkdir(exist_ok=True)
            with (source / path).open("a") as file:
                file.write(text)
        release.build(source, folder / name)
    return folder
