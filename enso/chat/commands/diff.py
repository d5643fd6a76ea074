"""The command `diff`."""

import re
from pathlib import Path

import trio

from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.commands.repository import folder_of
from enso.chat.model import ChatTurn
from enso.chat.uncommitted import Difference, summary, uncommitted
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.git import commit_named, commits, read_git, shown
from enso.core.text import as_code, backticks_for, count, one_line
from enso.engine import Env
from enso.outbox import files
from enso.sandbox.checkouts import remove_redirection

MAX_INLINE = 3000  # Characters. A longer diff is sent as a file.
MAX_NAME = 500
_TRUNKS = ("main", "master")


@Command(
    "diff", "show what is uncommitted, or the change since a branch", takes_words=True, max_words=1
)
async def diff(env: Env, turn: ChatTurn) -> Result:
    if not turn.repository:
        return Result(f"No repository is chosen here. Send `{prefix_of(turn)}repo PATH` first.")
    root = folder_of(env.home, turn)
    await trio.to_thread.run_sync(remove_redirection, root)
    name = words_of(turn).strip("`")[:MAX_NAME]
    if name:
        heading, found = await _since(root, name)
    else:
        heading, found = await _uncommitted(root, prefix_of(turn))
    if found.unread:
        heading += f"\n\nThe diff leaves out {count(len(found.unread), 'file')}, for size."
    patch = found.patch
    if not patch:
        return Result(heading)
    if len(patch) > MAX_INLINE:
        return Result(heading, file=await _as_file(env, turn, f"{root.name}.diff", f"{patch}\n"))
    fence = backticks_for(patch, 3)
    return Result(f"{heading}\n\n{fence}diff\n{patch}\n{fence}")


async def _uncommitted(root: Path, prefix: str) -> tuple[str, Difference]:
    found = await uncommitted(root)
    heading = f"Nothing is uncommitted in {as_code(root.name)}."
    if found.files:
        heading = f"Uncommitted in {as_code(root.name)}, {summary(found.files)}"
    pointer = await _pointer_to_unpushed(root, prefix)
    return f"{heading}\n\n{pointer}".rstrip(), found


async def _pointer_to_unpushed(root: Path, prefix: str) -> str:
    """Name the commits that no remote has or, in a repository without one, that `main` lacks."""
    if not await commit_named(root, "HEAD"):
        return ""
    if await read_git(root, "for-each-ref", "--count=1", "refs/remotes"):
        state = "not pushed"
        base = await _upstream(root)
        excluded = base or "--remotes"
    else:
        trunks = [name for name in _TRUNKS if await commit_named(root, name)]
        if not trunks:
            return ""
        base = excluded = trunks[0]
        state = f"not in {as_code(base)}"
    found = await commits(root, "HEAD", "--not", excluded)
    if not found.total:
        return ""
    pointer = f"{count(found.total, 'commit')} {'is' if found.total == 1 else 'are'} {state}."
    base = base or await _start_of_unpushed(root)
    if base:
        pointer += f" To see the change, send {as_code(f'{prefix}diff {shown(base)}')}."
    return pointer


async def _upstream(root: Path) -> str:
    """The remote's copy of this branch, if it has one."""
    branch = await read_git(root, "branch", "--show-current")
    pushed_to = await read_git(root, "for-each-ref", "--format=%(push)", f"refs/heads/{branch}")
    for ref in (pushed_to, f"refs/remotes/origin/{branch}"):
        if ref.startswith("refs/remotes/") and await commit_named(root, ref):
            return ref.removeprefix("refs/remotes/")
    return ""


async def _start_of_unpushed(root: Path) -> str:
    """The short id of the newest pushed commit that this branch has, if it has any."""
    options = ("--boundary", "--abbrev-commit", "HEAD", "--not", "--remotes", "--")
    listed = (await read_git(root, "rev-list", *options)).split()
    return next((line.removeprefix("-") for line in listed if line.startswith("-")), "")


async def _since(root: Path, name: str) -> tuple[str, Difference]:
    """What has changed here since this branch left that one, or for `A..B`, in B since A."""
    base, *rest = re.split(r"\.{2,3}", name, maxsplit=1)
    tip = "".join(rest)
    base_id = await _resolve(root, base or "HEAD")
    tip_id = await _resolve(root, tip or "HEAD")
    try:
        fork = await read_git(root, "merge-base", base_id, tip_id)
    except EnsoError:
        raise EnsoError(f"{as_code(name)} has no history in common with this branch.") from None
    found = await uncommitted(root, fork, tip_id if tip else "")
    heading = f"In {as_code(tip or root.name)} since {as_code(base or 'HEAD')}"
    if not found.files and not tip and fork == tip_id != base_id:
        # Only that branch has anything new, so it is the one to be reviewed.
        tip_id = base_id
        found = await uncommitted(root, fork, tip_id)
        heading = f"Only in {as_code(base)}, and not in this branch"
    changed = summary(found.files) if found.files else "no file has changed."
    made = await commits(root, tip_id, "--not", fork)
    listing = "\n".join(f"- {as_code(line)}" for line in made.lines())
    return f"{heading}, {changed}\n\n{listing}".rstrip(), found


async def _resolve(root: Path, name: str) -> str:
    """A commit's id. A phone may have put a capital at the start of its name."""
    for spelling in (name, name[0].lower() + name[1:], f"origin/{name}"):
        id = await commit_named(root, spelling.replace("\0", ""))
        if id:
            return id
    options = ("--count=5", "--sort=-committerdate", "--format=%(refname:short)", "refs/heads")
    branches = shown(await read_git(root, "for-each-ref", *options)).split()
    raise EnsoError(
        f"{as_code(one_line(name, 80))} is not a branch, tag or commit of {as_code(root.name)}.",
        hint=f"Its latest branches: {', '.join(map(as_code, branches)) or 'none'}.",
    )


async def _as_file(env: Env, turn: ChatTurn, name: str, text: str) -> Path:
    transports = env.parts.transports
    limit = transports.get(turn.message.origin.transport).max_upload
    content = text.encode()
    if limit and len(content) > limit:
        raise EnsoError(f"The diff is {len(content):,} bytes, and this chat takes {limit:,}.")
    path = env.home.cache / "diffs" / name
    await trio.to_thread.run_sync(write_atomic, path, content, 0o600)
    if not limit:  # A terminal is only told where it is.
        return path
    copy = await trio.to_thread.run_sync(files.keep, env.home, path)
    await trio.Path(path).unlink()
    return copy
