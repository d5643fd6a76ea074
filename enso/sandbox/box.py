"""One sandbox, from its making to its end: its policy, its variables, its door and its scratch."""

import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio
from attrs import define

from enso.config.model import Config
from enso.core import processes
from enso.core.client import DOOR
from enso.core.files import sha256
from enso.core.folders import is_repository, resolved
from enso.core.processes import CannotStart
from enso.engine import Env
from enso.engine.callers import CallingAgent
from enso.operations import door
from enso.sandbox import checkouts, placeholders, variables
from enso.sandbox.machine import IS_MAC
from enso.sandbox.policy import ANY_HOST, Policy
from enso.sandbox.reach import Reach, cache_of, policy_for
from enso.sandbox.wrapper import wrap

# Not TMPDIR, since the paths of the sockets below it have to be short.
_SCRATCH_PARENT = "/tmp"
_IDENTITY = ("user.name", "user.email")


@define(eq=False)
class Sandbox:
    """Its paths are settled before it is `opened`, since a CLI's flags have to name them."""

    env: Env
    reach: Reach
    policy: Policy
    scratch: Path
    variables: Mapping[str, str]  # To be added to the program's environment.
    private_names: frozenset[str]  # The variables that its commands must not see.
    excludes: Path  # The owner's own file of what Git ignores.
    _placeholders: ExitStack | None = None

    @classmethod
    async def prepare(cls, env: Env, reach: Reach, environ: Mapping[str, str]) -> "Sandbox":
        return await trio.to_thread.run_sync(cls._prepare, env, env.config, reach, environ)

    @classmethod
    def _prepare(
        cls, env: Env, config: Config, reach: Reach, environ: Mapping[str, str]
    ) -> "Sandbox":
        scratch = _scratch_for(reach)
        cache = cache_of(env.home, reach.workspace)
        cache.mkdir(parents=True, exist_ok=True)
        checkout = next(filter(is_repository, reach.folders), reach.folders[0])
        owners = checkouts.settings_of(checkout, environ)
        git = {name: owners[name] for name in _IDENTITY if name in owners}
        # The keys that would sign a commit are out of reach.
        git |= {"core.excludesFile": str(scratch / "excludes"), "commit.gpgSign": "false"}
        if not is_repository(reach.folders[0]):  # Or the folder itself could be made into one.
            git["safe.bareRepository"] = "explicit"
        added = variables.for_caches(cache) | variables.for_git(environ, git)
        added |= {"TMPDIR": str(scratch / "tmp"), DOOR: str(scratch / "door")}
        policy = policy_for(env.home, config, reach, environ)
        policy = policy.adding({scratch: "read", scratch / "tmp": "write"})
        private = variables.private_names(env.home, environ, reach.openings.secrets)
        excludes = variables.owners_excludes(environ, owners)
        return cls(env, reach, policy, scratch, added, frozenset(private), excludes)

    @property
    def temporary(self) -> Path:
        return self.scratch / "tmp"

    @property
    def marker(self) -> Path:
        """A file that nothing needs."""
        return self.scratch / "marker"

    def wrap(
        self, argv: Sequence[str], cwd: Path, environ: Mapping[str, str], *, has_network: bool
    ) -> list[str]:
        if not shutil.which(argv[0], path=environ.get("PATH")):  # The wrapper would hide the cause.
            raise CannotStart(argv[0], f"No such file or directory: {argv[0]}")
        return wrap(argv, self.policy, resolved(cwd), has_network=has_network)

    async def run(
        self, argv: Sequence[str], environ: Mapping[str, str], *, has_network: bool, **options: Any
    ) -> processes.Finished:
        """Run a program in here to its end. Through Enso it can do only what needs no consent."""
        cwd = self.reach.folders[0]
        inside = variables.without(environ, self.private_names) | dict(self.variables)
        caller = CallingAgent({name: inside[name] for name in inside if name.startswith("ENSO_")})
        async with self.opened(caller):
            wrapped = self.wrap(argv, cwd, inside, has_network=has_network)
            return await processes.run(wrapped, cwd=cwd, env=inside, **options)

    @asynccontextmanager
    async def opened(self, caller: CallingAgent) -> AsyncIterator[None]:
        """During the block, whoever uses its door is `caller`."""
        caller.temporary = self.temporary
        caller.has_any_host = ANY_HOST in self.policy.hosts
        try:
            await trio.to_thread.run_sync(self._make_scratch)
            await self.set_placeholders()
            async with door.serving(self.env, self.scratch / "door", caller):
                yield
        finally:
            with trio.CancelScope(shield=True):
                await self.clear_placeholders()
                await trio.to_thread.run_sync(shutil.rmtree, self.scratch, True)

    async def set_placeholders(self) -> None:
        if self._placeholders is None:
            self._placeholders = ExitStack()
            await trio.to_thread.run_sync(self._place, self._placeholders)

    async def clear_placeholders(self) -> None:
        """Take them away. Nothing may be running in the sandbox, or it would lose their mounts."""
        standing = self._placeholders
        self._placeholders = None
        if standing is not None:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(standing.close)

    def _place(self, standing: ExitStack) -> None:
        folders = list(map(resolved, self.reach.folders))
        littered = [folder / name for name in self.reach.litter for folder in folders]
        paths = dict.fromkeys([*littered, *self.policy.protected])
        locks = self.env.home.runtime / "sandboxes"
        standing.enter_context(placeholders.cleared_afterwards(paths, locks))
        for folder in folders:
            standing.callback(checkouts.remove_redirection, folder)
        if not IS_MAC:
            for path in self.policy.protected:
                placeholders.make(path)

    def _make_scratch(self) -> None:
        self.scratch.mkdir(mode=0o700)
        self.temporary.mkdir()
        self.marker.touch()
        # Git is to pass over the placeholders, as well as what the owner has it ignore.
        missing = filter(self._is_missing, self.reach.litter)
        ignored = "".join(f"/{name}\n" for name in missing).encode()
        with suppress(OSError):
            ignored += self.excludes.read_bytes()
        (self.scratch / "excludes").write_bytes(ignored)

    def _is_missing(self, name: str) -> bool:
        paths = [folder / name for folder in self.reach.folders if is_repository(folder)]
        return not any(path.exists() and not placeholders.is_placeholder(path) for path in paths)


def _scratch_for(reach: Reach) -> Path:
    """Choose a free path for a sandbox's scratch folder, the same one throughout a series.

    CLIs tell the model this path. A new one would have them repeat their whole account of the
    sandbox, or change the opening of the request, which would then not be cached.
    """
    parent = resolved(_SCRATCH_PARENT)
    if reach.series:
        usual = parent / f"enso-{sha256(repr((reach.series, reach.openings)))[:12]}"
        with suppress(OSError):
            if usual.lstat().st_uid == os.getuid():  # A killed service has left it.
                shutil.rmtree(usual)
        if not os.path.lexists(usual):
            return usual
    return parent / f"enso-{os.urandom(6).hex()}"
