"""Grants, and the record of what a run was refused."""

import shlex
from datetime import datetime
from typing import Literal

from attrs import Factory, frozen

Reason = Literal["denied", "unanswered", "unasked"]

_SCOPE_FLAGS = {
    "workspace": "--workspace",
    "repository": "--repo",
    "job": "--job",
    "beat": "--beat",
}


@frozen
class Grant:
    """A rule with its scope: workspace:NAME, repository:PATH, job:NAME or beat:REF."""

    id: int
    scope: str
    rule: str
    exact: bool
    created_at: datetime

    @property
    def label(self) -> str:
        if self.exact:
            return f"{self.rule} (exactly)"
        return self.rule


@frozen
class Refusal:
    """A call that was not made. `allow_with` has the commands by which the owner can allow it.

    It was `denied` by a person, went `unanswered`, or was `unasked` as nobody could be asked.
    """

    tool: str
    call: str
    reason: Reason
    allow_with: list[str] = Factory(list)


def scope_in_words(scope: str) -> str:
    """A scope as a question or a list names it, such as "the job brief"."""
    kind, _, name = scope.partition(":")
    return f"the {'follow-up' if kind == 'beat' else kind} {name}"


def grant_command(scope: str, rule: str, *, exact: bool) -> str:
    kind, _, name = scope.partition(":")
    words = ["enso", "grant", "add", rule, _SCOPE_FLAGS[kind], name]
    return shlex.join([*words, "--exact"] if exact else words)
