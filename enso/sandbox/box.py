"""One sandbox, from its making to its end: its policy, its variables, its door and its scratch."""

import os
import shutil
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio
from attrs import frozen

from enso.core.client import DOOR
from enso.core.folders import is_repository, resolved
from enso.engine import Env
from enso.engine.callers import CallingAgent
from enso.operations import door
from enso.sandbox import checkouts, placeholders, variables
from enso.sandbox.policy import Policy
from enso.sandbox.reach import Reach, cache_of, policy_for
from enso.sandbox.wrapper import wrap
from enso.core.processes import CannotStart

# Not TMPDIR, since the paths of the sockets below it have to be short.
_SCRATCH_PARENT = "/tmp"
_IDENTITY = ("user.name", "user.email")


@frozen
class Sandbox:
    """Its paths are settled before it is `opened`, since a CLI's flags have to name them."""

    env: Env
    reach: Reach
    policy: Policy
    scratch: Path
    variables: Mapping[str, str]  # To be added to the program's environment.
    private_names: frozenset[str]  # The variables that its commands must not see.
    excludes: Path  # The owner's own file of what Git ignores.

    @classmethod
    async def prepare(cls, env: Env, reach: Reach, environ: Mapping[str, str]) -> "Sandbox":
        return await trio.to_thread.run_sync(cls._prepare, env, reach, environ)

    @classmethod
    def _prepare(cls, env: Env, reach: Reach, environ: Mapping[str, str]) -> "Sandbox":
        scratch = resolved(_SCRATCH_PARENT) / f"enso-{os.urandom(6).hex()}"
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
        policy = policy_for(env, reach, environ).adding({scratch: "read", scratch / "tmp": "write"})
        private = variables.private_names(env.home, environ, reach.openings.secrets)
        excludes = variables.owners_excludes(environ, owners)
        return cls(env, reach, policy, scratch, added, frozenset(private), excludes)

    @property
    def temporary(self) -> Path:
        return self.scratch / "tmp"

    def wrap(self, argv: Sequence[str], cwd: Path, environ: Mapping[str, str], *, has_network: bool) -> list[str]:
        if not shutil.which(argv[0], path=environ.get("PATH")):  # The wrapper would hide the cause.
            raise CannotStart(argv[0], f"No such file or directory: {argv[0]}")
        return wrap(argv, self.policy, resolved(cwd), has_network=has_network)

    @asynccontextmanager
    async def opened(self, caller: CallingAgent, litter: Iterable[str] = ()) -> AsyncIterator[None]:
        """During the block, whoever uses its door is `caller`.

        `litter` names what a CLI's own sandbox puts in the run's folders, which Git must ignore.
        """
        made = ExitStack()
        caller.temporary = self.temporary
        try:
            await trio.to_thread.run_sync(self._make, made, list(litter))
            async with door.serving(self.env, self.scratch / "door", caller):
                yield
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(made.close)

    def _make(self, made: ExitStack, litter: list[str]) -> None:
        self.scratch.mkdir(mode=0o700)
        made.callback(partial(shutil.rmtree, self.scratch, ignore_errors=True))
        self.temporary.mkdir()
        ignored = "".join(f"/{name}\n" for name in litter).encode()
        with suppress(OSError):
            ignored += self.excludes.read_bytes()
        (self.scratch / "excludes").write_bytes(ignored)
        folders = list(map(resolved, self.reach.folders))
        leftovers = [folder / name for folder in folders for name in litter]
        locks = self.env.home.runtime / "sandboxes"
        made.enter_context(placeholders.standing(self.policy.protected, leftovers, locks))
        for folder in folders:
            made.callback(checkouts.remove_redirection, folder)
