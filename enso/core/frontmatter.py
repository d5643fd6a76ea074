"""The one reader of YAML headers, for JOB.md, SKILL.md and notes.

Values stay as typed: YAML would turn `12:30` into 750 and `5.10` into 5.1.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml
from attrs import Factory, frozen

from enso.core.errors import Invalid

_HEADER = re.compile(r"(\s*---[ \t]*\n)(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_BARE_CRON = re.compile(r"^([\w-]+: +)([*@][^\n\"\\]*?)( +#.*|)$", re.MULTILINE)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@frozen
class Document:
    """Header values are text, or lists and dicts of text; an empty value is left out."""

    fields: dict[str, Any]
    body: str
    lines: dict[str, int]
    warnings: list[str]
    quoted: set[str] = Factory(set)  # The keys whose values are in quotes.


def split(text: str) -> tuple[str | None, str]:
    """The unparsed header, if there is one, and the body."""
    found = _HEADER.match(text)
    if found:
        return (found[2], text[found.end() :])
    return (None, text)


def parse(text: str, what: str) -> Document:
    """Read a document that must have a header. Problems raise `Invalid`, each with its line."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    found = _HEADER.match(text)
    if not found:
        raise Invalid(what, ["line 1: start with a header between two --- lines"])
    first = found[1].count("\n") + 1
    trimmed = "\n".join(row.rstrip(" \t") for row in found[2].split("\n"))
    header = _BARE_CRON.sub(r'\1"\2"\3', trimmed)
    rows = header.split("\n")
    root = _compose(header, first, what)
    if not isinstance(root, yaml.MappingNode):
        problem = 'the header is not a mapping; write "key: value" lines, with a space'
        raise Invalid(what, [f"line {first}: {problem}"])

    fields: dict[str, Any] = {}
    lines: dict[str, int] = {}
    quoted = set()
    warnings = [
        f"line {first + index}: remove the tab at the end"
        for index, row in enumerate(found[2].split("\n"))
        if row.rstrip(" ").endswith("\t")
    ]
    for key, node in root.value:
        name = str(key.value).lower()
        line = first + key.start_mark.line
        if name in lines:
            raise Invalid(what, [f"line {line}: {name} is already set on line {lines[name]}"])
        lines[name] = line
        value = _plain(node, what, line, set())
        if value != "":
            fields[name] = value
        if isinstance(node, yaml.ScalarNode) and node.style in ("'", '"'):
            quoted.add(name)
        rest = "".join(rows[node.end_mark.line :][:1])[node.end_mark.column :]
        if isinstance(node, yaml.ScalarNode) and not node.style and re.match(r" +#\S", rest):
            whole = f"{node.value}{rest}".strip()
            warnings.append(
                f'line {line}: "{rest.strip()}" is read as a comment; write {name}: "{whole}"'
            )
    return Document(fields, text[found.end() :], lines, warnings, quoted)


def flag(value: object) -> object:
    """True or False for the words that mean them; anything else unchanged, to be refused."""
    return _TRUTH.get(str(value).lower(), value)


def edited(text: str, changes: Mapping[str, object], body: str | None = None) -> str:
    """The document with these keys set, or removed where None. Other lines stay as typed."""
    header, old_body = split(text)
    header = header or ""
    for key, value in changes.items():
        if value is None:
            line = ""
        else:
            line = f"{key}: {_scalar(value)}\n"
        entry = re.compile(rf"(?im)^{re.escape(key)} *:.*\n(?:\n*(?:[ \t]+[^\s#]|- ).*\n)*")
        before, *after = entry.split(header)
        header = before + line + "".join(after)
    return f"---\n{header}---\n{old_body if body is None else body}"


def _scalar(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(_quoted(str(item)) for item in value)}]"
    if re.fullmatch(r"\w([\w./ -]*\w)?", text := str(value)):
        return text
    return _quoted(text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _compose(header: str, first: int, what: str) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(header, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        index = mark.line if mark else 0
        row = "".join(header.split("\n")[index:][:1])
        key, colon, value = row.partition(": ")
        if "\t" in row:
            fix = "replace the tab with spaces"
        elif colon and value.strip() and value.strip()[0] not in "\"'":
            fix = f'quote the value: {key.strip()}: "{value.strip()}"'
        else:
            fix = getattr(error, "problem", None) or "this is not YAML"
        raise Invalid(what, [f"line {first + index}: {fix}"]) from None
    return node


def _plain(node: yaml.Node, what: str, line: int, seen: set[int]) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if id(node) in seen:  # Aliases can loop, or multiply a few lines into gigabytes.
        raise Invalid(what, [f"line {line}: write the value out instead of using an alias"])
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, what, line, seen) for item in node.value]
    return {str(key.value): _plain(item, what, line, seen) for key, item in node.value}
