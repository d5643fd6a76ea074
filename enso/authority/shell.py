"""Reading a shell command well enough to know every program that it runs and file that it writes.

Only a small part of the language is understood. Anything else gives None, and is asked about.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

from attrs import Factory, define, frozen

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_COMMAND = 100_000  # Characters.
# Bash and the parser may not agree on what these separate.
_ODD_SPACE = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f\u200b\u2060\ufeff]")
_GAP = re.compile(r"(?:[ \t]+(?:\\\n)?)*")
_LINE_GAP = re.compile(r"(?:[ \t\n]+(?:\\\n)?)*")
_PLAIN_WORD = re.compile(r"""(?:[^\s\\$`'";&|<>()]|\\[^\n])+""")
_EXPANDS = re.compile(r"[*?\[{~]")
_SEPARATORS = ("&&", "||", ";", "&", "|", "|&", "(", ")")
# How agents pass a message of several lines. Nothing in it runs but `cat`.
_QUOTED_TEXT = re.compile(r"\$\(cat <<'(\w+)'\n(.*)\n\1\n *\)", re.DOTALL)


class _NotUnderstood(Exception):
    """The command uses something outside the part of the language that is understood."""


@frozen
class SimpleCommand:
    """One program with its arguments. `source` is the same words as they were written."""

    words: tuple[str, ...]
    source: str
    has_input: bool  # Whether a pipe, a file or a here-document feeds it.
    expands: bool  # Whether the shell may turn a word into others, as it does `*.txt`.


@define
class Script:
    commands: list[SimpleCommand] = Factory(list)
    reads: list[str] = Factory(list)  # The paths that it redirects from,
    writes: list[str] = Factory(list)  # and those that it redirects to.


def parse(command: str, variables: Mapping[str, str]) -> Script | None:
    """What the command does. Of variables, only those given may be used."""
    if len(command) > MAX_COMMAND or _ODD_SPACE.search(command):
        return None
    try:
        source = command.encode()
        root = _parser().parse(source).root_node
        if root.has_error:
            return None
        reader = _Reader(source, variables)
        reader.read_program(root)
    except (_NotUnderstood, RecursionError, ValueError):
        return None
    if reader.script.commands:
        return reader.script
    return None


@cache
def _parser() -> "Parser":
    # Imported here, since most turns never ask about a command.
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _require(condition: object) -> None:
    if not condition:
        raise _NotUnderstood


@define
class _Reader:
    source: bytes
    variables: Mapping[str, str]
    script: Script = Factory(Script)

    def read_program(self, root: "Node") -> None:
        around = self.source[: root.start_byte] + self.source[root.end_byte :]
        _require(not around.strip())
        self._statement(root, has_input=False)

    def _statement(self, node: "Node", *, has_input: bool) -> None:
        if node.type in ("program", "list", "pipeline", "subshell"):
            for child in self._children(node, _LINE_GAP):
                if child.type in ("|", "|&"):
                    has_input = True
                elif child.type not in _SEPARATORS:
                    self._statement(child, has_input=has_input)
        elif node.type == "redirected_statement":
            body, *redirects = self._children(node, _GAP)
            for redirect in redirects:
                has_input |= self._redirect(redirect)
            self._statement(body, has_input=has_input)
        else:
            _require(node.type == "command")
            self._command(node, has_input)

    def _command(self, node: "Node", has_input: bool) -> None:
        arguments: list[Node] = []
        for child in self._children(node, _GAP):
            if child.type.endswith("_redirect"):
                has_input |= self._redirect(child)
            else:
                # Two words that touch are one to the shell.
                _require(not arguments or arguments[-1].end_byte < child.start_byte)
                arguments.append(child)
        _require(arguments)
        words = tuple(self._word(argument) for argument in arguments)
        source = " ".join(self._text(argument) for argument in arguments)
        expands = any(map(self._expands, arguments))
        self.script.commands.append(SimpleCommand(words, source, has_input, expands))

    def _redirect(self, node: "Node") -> bool:
        """Note where a redirection leads, and say whether it is of the input."""
        if node.type == "heredoc_redirect":
            _require(_is_plain_heredoc(self._text(node)))
            _require(self.source[node.end_byte : node.end_byte + 1] in (b"", b"\n"))
            return True
        parts = [child for child in self._children(node, _GAP) if child.type != "file_descriptor"]
        _require(len(parts) == 2 and not self._expands(parts[1]))
        operator = parts[0].type
        target = self._word(parts[1])
        if operator == "<":
            self.script.reads.append(target)
        elif operator in (">", ">>", "&>", "&>>"):
            self.script.writes.append(target)
        else:
            _require(operator == "<<<" or (operator == ">&" and target in ("1", "2")))
        return operator.startswith("<")

    def _word(self, node: "Node") -> str:
        text = self._text(node)
        match node.type:
            case "word" | "number" | "variable_name":
                _require(_PLAIN_WORD.fullmatch(text) and not text.startswith("#"))
                return re.sub(r"\\(.)", r"\1", text)
            case "raw_string":
                return text[1:-1]
            case "string":
                return self._double_quoted(text[1:-1])
            case "simple_expansion" | "expansion":
                value = self._variable(text)
                _require(shlex.quote(value) == value)  # Or, unquoted, it could split.
                return value
            case "=":
                return text
            case "command_name" | "concatenation" | "variable_assignment":
                # An assignment stays a word, so that no rule for the bare command covers it.
                return "".join(map(self._word, self._children(node, re.compile(""))))
        raise _NotUnderstood

    def _double_quoted(self, inside: str) -> str:
        quoted = _QUOTED_TEXT.fullmatch(inside)
        if quoted:
            # Old versions of bash end the substitution at a stray bracket or quote in the text.
            _require(quoted[1] not in quoted[2] and not re.search(r"[`$]", quoted[2]))
            _require(_is_balanced(quoted[2]))
            return quoted[2]

        def replace(found: re.Match[str]) -> str:
            if found[0].startswith("\\"):
                return found[1].replace("\n", "")
            return self._variable(found[0])

        return re.sub(r'\\([$`"\\\n])|\$\{\w+\}|\$\w*|[`"]', replace, inside)

    def _variable(self, text: str) -> str:
        found = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text)
        name = (found[1] or found[2]) if found else ""
        _require(name in self.variables)
        return self.variables[name]

    def _expands(self, node: "Node") -> bool:
        if node.type == "word":
            return bool(_EXPANDS.search(self._text(node)))
        return node.type != "string" and any(map(self._expands, node.children))

    def _children(self, node: "Node", gap: re.Pattern[str]) -> Iterator["Node"]:
        """A node's children, once it is sure that the parser skipped nothing between them."""
        position = node.start_byte
        for child in node.children:
            _require(gap.fullmatch(self.source[position : child.start_byte].decode()))
            position = child.end_byte
            yield child
        _require(gap.fullmatch(self.source[position : node.end_byte].decode()))

    def _text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()


def _is_plain_heredoc(text: str) -> bool:
    """Whether this is just a here-document, in which the shell expands nothing."""
    found = re.fullmatch(r"""<< ?(['"]?)(\w+)\1 *\n(.*\n)?\2""", text, re.DOTALL)
    if not found:
        return False
    quote = found[1]
    delimiter = found[2]
    body = found[3] or ""
    if delimiter in body.split("\n"):
        return False
    return bool(quote) or not re.search(r"[$`\\]", body)


def _is_balanced(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        if depth < 0:
            return False
    return depth == 0
