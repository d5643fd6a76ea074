"""What an audit or a check reports."""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen


@frozen
class Finding:
    level: Literal["error", "warning", "fixed", "ok"]
    area: str
    message: str
    fix: str = ""


@frozen
class Report:
    ok: bool
    findings: list[Finding]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Report":
        found = list(findings)
        return cls(all(finding.level != "error" for finding in found), found)
