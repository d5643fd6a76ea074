"""Running the user's scripts: a job's prerun and postrun, and a beat's gate."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.core.text import duration, one_line

PREFIX = "ENSO_ERROR:"
MAX_RETYPED = 120 * 1024  # Linux refuses an argument of 128 KiB.


@frozen
class Ran:
    """`exit_code` is None, and `trouble` says why, if the script gave no usable answer."""

    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    trouble: str = ""

    @property
    def crash(self) -> str | None:
        """The last line of a traceback behind exit 1, which otherwise means nothing to do."""
        if self.exit_code != 1 or "Traceback (most recent call last)" not in self.stderr:
            return None
        return one_line(self.stderr.strip().splitlines()[-1])

    def complaint(self, what: str) -> str:
        """A sentence fit for chat. Of stderr, which may hold secrets, only a marked line is."""
        marked = [line for line in self.stderr.splitlines() if line.startswith(PREFIX)]
        said = f": {one_line(marked[-1].removeprefix(PREFIX), 500)}" if marked else "."
        return f"The {what} {self.trouble or f'exited with status {self.exit_code}'}{said}"


async def run_script(
    directory: Path, name: str, env: Mapping[str, str], timeout: int, stdin: str = ""
) -> Ran:
    try:
        argv = _command(directory / name)
        done = await processes.run(argv, cwd=directory, env=env, stdin=stdin, timeout=timeout)
    except OSError as error:
        return Ran(None, trouble=f"cannot be read ({name}: {error.strerror})")
    except EnsoError as error:
        return Ran(None, trouble=f"did not run ({error})")
    if done.timed_out:
        return Ran(None, done.stdout, done.stderr, f"was stopped after {duration(timeout)}")
    if done.cut:
        too_much = f"printed more than the limit of {processes.MAX_OUTPUT:,} bytes"
        return Ran(None, done.stdout, done.stderr, too_much)
    return Ran(done.exit_code, done.stdout, done.stderr)


def _command(script: Path) -> list[str]:
    """bash cannot run a file with a BOM or Windows line ends, so it is given such a one's text."""
    with script.open("rb") as file:
        first = file.readline(4096)
    if first.startswith(BOM_UTF8) or first.endswith(b"\r\n"):
        return ["bash", "-c", read_text(script, MAX_RETYPED), str(script)]
    return ["bash", str(script)]
