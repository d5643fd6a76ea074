"""A service unit as systemd and launchd spell it, and reading one back."""

import plistlib
import re

from attrs import frozen

from enso.core.errors import EnsoError

STOP_SECONDS = 60  # Longer than the supervision tree takes to close its rows.


@frozen
class Unit:
    name: str
    argv: list[str]
    environment: dict[str, str]

    def __attrs_post_init__(self) -> None:
        for word in (*self.argv, *self.environment.values()):
            if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", word):
                raise EnsoError(f"A service unit cannot hold {word!r}.", hint="Rename that path.")


def systemd_text(unit: Unit) -> str:
    # systemd refuses these characters in a program's name, however they are quoted.
    if re.search(r"[\"'\\$]", unit.argv[0]):
        argv = ["/usr/bin/env", *unit.argv]
    else:
        argv = unit.argv
    command = " ".join(_quoted(word).replace("$", "$$") for word in argv)
    variables = (f"Environment={_quoted(f'{k}={v}')}" for k, v in unit.environment.items())
    lines = (
        "[Unit]",
        f"Description=Enso ({unit.name})",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"ExecStart={command}",
        *variables,
        "Restart=always",
        "RestartSec=10",
        "# Only Enso is signalled: it ends its own children and records how they ended.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_SECONDS}",
        "# An agent's tool that runs out of memory must not take the service with it.",
        "OOMPolicy=continue",
        "",
        "[Install]",
        "WantedBy=default.target",
    )
    return "\n".join(lines) + "\n"


def read_systemd(name: str, text: str) -> Unit:
    def words(key: str) -> list[str]:
        values = " ".join(re.findall(rf"(?m)^{key}=(.*)$", text))
        found = re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', values)
        return [re.sub(r"\\(.)", r"\1", a or b).replace("%%", "%") for a, b in found]

    argv = [word.replace("$$", "$") for word in words("ExecStart")]
    environment = {k: v for k, _, v in (word.partition("=") for word in words("Environment"))}
    return Unit(name, argv[1:] if argv[:1] == ["/usr/bin/env"] else argv, environment)


def _quoted(word: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%") + '"'


def launchd_label(name: str) -> str:
    return f"local.{name}"


def launchd_output(unit: Unit) -> str:
    return f"{unit.environment['ENSO_HOME']}/runtime/{unit.name}.out"


def launchd_text(unit: Unit) -> str:
    agent = {
        "Label": launchd_label(unit.name),
        "ProgramArguments": unit.argv,
        "EnvironmentVariables": unit.environment,
        "RunAtLoad": True,
        "KeepAlive": True,
        "ExitTimeOut": STOP_SECONDS,
        "ProcessType": "Interactive",  # Or macOS throttles the agents' CPU and disk.
        "StandardErrorPath": launchd_output(unit),
    }
    return plistlib.dumps(agent).decode()


def read_launchd(name: str, text: str) -> Unit:
    agent = plistlib.loads(text.encode())
    return Unit(name, agent.get("ProgramArguments", []), agent.get("EnvironmentVariables", {}))
