"""Rules, which say what an agent may do without asking."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.core.wording import tool_in_words
from enso.sandbox.policy import ANY_HOST, Openings

MAX_RULE = 2000  # Characters.
HOST = re.compile(r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*")
ALLOW_DESCRIPTION = (
    "The rights that it needs beyond its sandbox, so that it need not stop to ask: 'web' to search "
    "and fetch, 'host:NAME' for its commands, 'read:PATH', 'secret:VARIABLE', 'outside:PREFIX', "
    "'tool:SERVER.TOOL'. The user is asked about them now, in this conversation."
)
Kind = Literal["read", "write", "host", "web", "secret", "shell", "outside", "tool"]


@frozen
class Rule:
    """Written `web`, or as a kind and a value, such as `host:example.org`."""

    kind: Kind
    value: str = ""
    exact: bool = False  # A rule for a command that covers its own words and no more.

    @classmethod
    def parse(cls, text: str, *, exact: bool = False) -> "Rule":
        kind, _, value = text.strip().partition(":")
        value = value.strip()
        match kind.strip().lower():
            case "web" if not value:
                return cls("web")
            case "shell" | "outside" as known if len(value) <= MAX_RULE and _is_one_command(value):
                return cls(known, value, exact)
            case "host" if HOST.fullmatch(_host_in(value)):
                return cls("host", _host_in(value))
            case "secret" if re.fullmatch(r"[A-Za-z_]\w{0,200}", value, re.ASCII):
                return cls("secret", value)
            case "read" | "write" | "tool" as known if 0 < len(value) <= MAX_RULE:
                return cls(known, value)
        raise EnsoError(
            f"{text[:80]!r} is not a rule.",
            hint="Write read:PATH, write:PATH, host:NAME, web, secret:NAME or tool:NAME, or for "
            "one command shell:WORDS or outside:WORDS.",
        )

    def __str__(self) -> str:
        if self.value:
            return f"{self.kind}:{self.value}"
        return self.kind

    @property
    def label(self) -> str:
        if self.exact:
            return f"{self} (exactly)"
        return str(self)

    @property
    def is_for_git_remote(self) -> bool:
        """Whether it stands for the plain form of a push or a fetch, and not for its own words."""
        is_shaped_so = re.fullmatch(r"git (push|fetch)( \S+)?", self.value)
        return self.kind == "outside" and self.exact and bool(is_shaped_so)

    @property
    def meaning(self) -> str:
        """What it opens, in the owner's words."""
        if self.is_for_git_remote:
            _, verb, *named = self.value.split()
            remote = "".join(named) or "its usual remote"
            if verb == "push":
                return f"push any branch to {remote}, without force"
            return f"fetch from {remote}"
        command = self.value if self.exact else f"any command that begins {self.value}"
        hosts = "every public host" if self.value == ANY_HOST else self.value
        tools = f"the tool “{tool_in_words(self.value)}”"
        if self.value.endswith(".*"):
            tools = f"every tool of {self.value.removesuffix('.*')}"
        return {
            "read": f"read {self.value}",
            "write": f"read and change {self.value}",
            "host": f"reach {hosts}",
            "web": "search the web and fetch public pages",
            "secret": f"see the secret {self.value}",
            "shell": f"run {command}",
            "outside": f"run {command} outside the sandbox, with all that you can reach",
            "tool": f"use {tools}",
        }[self.kind]


def _host_in(text: str) -> str:
    """A host's name, also if a whole address was pasted."""
    name = re.sub(r"^\w+://|/.*$", "", text.lower())
    if name.count(":") == 1:
        name = name.partition(":")[0]
    return name.strip("[]").rstrip(".")


def _is_one_command(text: str) -> bool:
    """A quick look only, so that reading a JOB.md does not load the parser."""
    lexer = shlex.shlex(text, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        is_compound = any(re.fullmatch(r"[();<>|&]+", word) for word in lexer)
        return bool(shlex.split(text)) and not is_compound
    except ValueError:
        return False


def rule_problems(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        try:
            Rule.parse(text)
        except EnsoError as error:
            yield f"allow: {error}"


@frozen
class Surroundings:
    """Where a run works. The first of its `folders` is its working directory."""

    folders: Sequence[Path]
    variables: Mapping[str, str]
    home: Path

    def path(self, text: str) -> Path:
        return resolved(self.folders[0] / os.path.expanduser(text))

    def granted(self, rule: Rule) -> Path | None:
        """The path of a rule, unless it goes by a link that an agent could have put there."""
        written = Path(os.path.normpath(self.folders[0] / os.path.expanduser(rule.value)))
        editable = [self.home / "workspaces", *self.folders]
        if written != resolved(written) and not set(written.parents).isdisjoint(editable):
            return None
        return written


def openings(rules: Sequence[Rule], where: Surroundings) -> Openings:
    """What these rules add to a sandbox."""

    def paths(kind: str) -> tuple[Path, ...]:
        return tuple(filter(None, (where.granted(rule) for rule in rules if rule.kind == kind)))

    def names(kind: str) -> tuple[str, ...]:
        return tuple(rule.value for rule in rules if rule.kind == kind)

    return Openings(paths("read"), paths("write"), names("host"), names("secret"))


def narrowed(rules: Iterable[Rule]) -> list[Rule]:
    """The rules without those that open hosts which nobody has named."""
    return [rule for rule in rules if rule not in (Rule("web"), Rule("host", ANY_HOST))]
