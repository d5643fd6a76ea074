"""Checking a home and its workspaces against the fixed layout."""

from collections.abc import Iterable, Iterator

from enso.core.findings import Finding
from enso.core.text import KEBAB
from enso.home.layout import Fault, home_faults, workspace_faults
from enso.home.paths import Home
from enso.skills.audit import audit_skills


def audit(home: Home, only: str | None = None, *, fix: bool = False) -> list[Finding]:
    """List what is out of place. `fix` creates and relinks, and never deletes."""
    findings = list(_judge("home", home_faults(home), fix))
    for name in [only] if only else home.workspace_names():
        findings += _judge(f"workspace {name}", workspace_faults(home.workspace(name)), fix)
    for path in [] if only else sorted(home.workspaces.glob("[!.]*")):
        if path.is_dir() and not KEBAB.fullmatch(path.name):
            problem = f"{path} is not a usable workspace name"
            findings.append(Finding("error", "home", problem, "Rename it in lowercase kebab-case."))
    return findings + audit_skills(home, only)


def _judge(area: str, faults: Iterable[Fault], fix: bool) -> Iterator[Finding]:
    for fault in faults:
        problem = f"{fault.path} {fault.problem}"
        if fault.repair is None:
            yield Finding("error", area, problem, "Move it aside, then: enso workspace audit --fix")
        elif fix:
            fault.repair()
            yield Finding("fixed", area, problem)
        else:
            yield Finding("error", area, problem, "Run: enso workspace audit --fix")
