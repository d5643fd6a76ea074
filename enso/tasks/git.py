"""The Git commands that worktrees and integration are made of."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from attrs import frozen

from enso.authority.scripts import run_git_on_files
from enso.core import disk, processes
from enso.core.errors import EnsoError
from enso.core.git import shown
from enso.core.locks import waiting_for
from enso.engine import Env
from enso.tasks.sites import project_at, site_of


@frozen
class Git:
    """Git in one directory."""

    env: Env
    cwd: Path

    async def attempt(self, *args: str | Path, stdin: str = "") -> processes.Finished:
        site = site_of(self.env, project_at(self.env, self.cwd), self.cwd, {})
        return await run_git_on_files(self.env, site, args, stdin)

    async def run(self, *args: str | Path, stdin: str = "") -> str:
        done = await self.attempt(*args, stdin=stdin)
        if not done.ok:
            said = (done.stderr or shown(done.stdout)).strip()[-2000:] or "it timed out"
            hint = disk.macos_advice(self.cwd, said)
            raise EnsoError(f"`git {args[0]}` failed in {shown(str(self.cwd))}: {said}", hint=hint)
        return done.stdout.removesuffix("\n")

    async def listing(self, *args: str) -> list[str]:
        return (await self.run(args[0], "-z", *args[1:])).split("\0")[:-1]

    async def tip(self, branch: str) -> str | None:
        done = await self.attempt("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")
        return done.stdout.strip() or None

    async def branch(self) -> str | None:
        done = await self.attempt("symbolic-ref", "--quiet", "HEAD")
        return shown(done.stdout).strip().removeprefix("refs/heads/") or None

    async def contains(self, branch: str, commit: str) -> bool:
        return (
            await self.attempt("merge-base", "--is-ancestor", commit, f"refs/heads/{branch}")
        ).ok

    async def status(self) -> "WorkingTree":
        options = ("--porcelain=v2", "--branch", "--no-renames", "--untracked-files=normal")
        head = {}
        changed = []
        untracked = []
        for line in await self.listing("status", *options):
            if line.startswith("# "):
                name, _, value = line[2:].partition(" ")
                head[name] = value
            elif line.startswith("? "):
                untracked.append(line[2:])
            else:
                changed.append(line.split(" ", 10 if line.startswith("u ") else 8)[-1])
        return WorkingTree(head["branch.oid"], head["branch.head"], changed, untracked)

    async def changes(self, base: str, commit: str) -> list[str]:
        """What a commit changes since it left the base: each path's new blob, a space, the path."""
        span = f"refs/heads/{base}...{commit}"
        raw = await self.listing("diff", "--raw", "--no-abbrev", "--no-renames", span, "--")
        return [
            f"{about.split()[3]} {path}" for about, path in zip(raw[::2], raw[1::2], strict=True)
        ]

    async def checkout_of(self, branch: str) -> Path | None:
        for entry in (await self.run("worktree", "list", "--porcelain")).split("\n\n"):
            lines = entry.split("\n")
            if f"branch refs/heads/{branch}" in lines:
                return Path(lines[0].removeprefix("worktree "))
        return None

    async def path(self, *what: str) -> Path:
        """A path that `git rev-parse` knows, such as `--git-common-dir`."""
        return self.cwd / await self.run("rev-parse", *what)

    async def own_path(self, name: str) -> Path:
        """A place in Enso's own folder in the repository, which all its worktrees share."""
        return await self.path("--git-common-dir") / "enso" / name

    @asynccontextmanager
    async def exclusive(self, purpose: str) -> AsyncIterator[None]:
        """Hold a lock that every task, project and process using this repository shares."""
        async with waiting_for(await self.own_path(purpose)):
            yield


@frozen
class WorkingTree:
    commit: str
    branch: str
    changed: list[str]
    untracked: list[str]

    @property
    def dirty(self) -> list[str]:
        return self.changed + self.untracked


def some(paths: list[str], limit: int = 10) -> str:
    if len(paths) > limit:
        more = f" and {len(paths) - limit:,} more"
    else:
        more = ""
    return shown(", ".join(paths[:limit])) + more
