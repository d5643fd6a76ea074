"""Saving and running the user's scripts: a job's prerun and postrun, and a beat's gate."""

import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.text import duration, one_line

PREFIX = "ENSO_ERROR:"
# These languages exit 1 when they crash. Python's syntax errors have a frame but no heading.
_TRACEBACK = re.compile(
    r"""(?mx) Traceback\ \(most\ recent\ call\ last\) | ^\ \ File\ ".+",\ line\ \d+  # Python
       | ^[ \t]+at\ [^./\n]*[./].*:\d+\)?$                                      # JavaScript, Java
       | ^\S+:\d+:in\ [`']                                                      # Ruby
    """
)


@frozen
class ScriptResult:
    """`exit_code` is None, and `trouble` says why, if the script gave no usable answer."""

    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    trouble: str = ""

    @property
    def crash(self) -> str | None:
        """The error of a traceback behind exit 1, which otherwise means nothing to do."""
        if self.exit_code != 1 or not _TRACEBACK.search(self.stderr):
            return None
        lines = self.stderr.strip().splitlines()
        errors = [line for line in lines if re.match(r"\S.*(Error|Exception)|Error", line)]
        return one_line((errors or lines)[-1])

    def complaint(self, what: str) -> str:
        """A sentence fit for chat. Of stderr, which may hold secrets, only a marked line is."""
        marked = [line for line in self.stderr.splitlines() if line.startswith(PREFIX)]
        if marked:
            said = f": {one_line(marked[-1].removeprefix(PREFIX), 500)}"
        else:
            said = "."
        return f"The {what} {self.trouble or f'exited with status {self.exit_code}'}{said}"


def save_script(path: Path, text: str) -> None:
    """Write a script that came as text, with Unix line ends and one of them at its end."""
    write_atomic(path, text.replace("\r\n", "\n").rstrip("\n") + "\n", 0o755)


async def run_script(
    directory: Path, name: str, env: Mapping[str, str], timeout: int, stdin: str = ""
) -> ScriptResult:
    try:
        with _as_bash_needs_it(directory / name) as script:
            argv = ["bash", str(script)]
            done = await processes.run(argv, cwd=directory, env=env, stdin=stdin, timeout=timeout)
    except OSError as error:
        return ScriptResult(None, trouble=f"cannot be read ({name}: {error.strerror})")
    except EnsoError as error:
        return ScriptResult(None, trouble=f"did not run ({error})")
    if done.timed_out:
        return ScriptResult(
            None, done.stdout, done.stderr, f"was stopped after {duration(timeout)}"
        )
    if done.cut:
        too_much = f"printed more than the limit of {processes.MAX_OUTPUT:,} bytes"
        return ScriptResult(None, done.stdout, done.stderr, too_much)
    return ScriptResult(done.exit_code, done.stdout, done.stderr)


@contextmanager
def _as_bash_needs_it(script: Path) -> Iterator[Path]:
    """bash cannot run a file with a BOM or Windows line ends, so it is given a clean copy.

    Scripts find their neighbours through BASH_SOURCE and $0, so the path that bash opens must
    end up meaning the real file. It is `detour/../../name`, where `detour` is first a link that
    leads to the copy. The copy's first line turns the link into an ordinary folder.
    """
    content = script.read_bytes()
    clean = content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    if clean == content:
        yield script
        return
    with TemporaryDirectory(dir=script.parent, prefix=".clean-") as scratch:
        detour = Path(scratch, "detour")
        copy = Path(scratch, "copy", script.name)
        target = copy.parent / "one" / "two"
        target.mkdir(parents=True)
        detour.symlink_to(target)
        quoted = shlex.quote(str(detour))
        copy.write_bytes(f"rm {quoted} && mkdir {quoted}; ".encode() + clean)
        yield detour / ".." / ".." / script.name
