"""The one converter: checks plain data against an attrs class and names every problem by path."""

import difflib
import json
import re
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
import cattrs.cols

from enso.core.errors import EnsoError, Invalid
from enso.core.place import Place
from enso.core.text import well_formed
from enso.core.times import parse_instant

T = TypeVar("T")
converter = cattrs.Converter(forbid_extra_keys=True)


def structure(data: object, cls: type[T], what: str) -> T:
    """Build a `cls` from plain data, or raise `Invalid`.

    A field's converter, or `__attrs_post_init__`, may raise ValueError or EnsoError to add one.
    """
    try:
        return converter.structure(data, cls)
    except Exception as error:
        raise Invalid(what, list(_problems(error, ""))) from None


def parse_json(text: str, what: str) -> Any:
    def refuse_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Invalid(what, [f"{key}: appears twice in one object"])
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=refuse_twins)
    except json.JSONDecodeError as error:
        raise Invalid(what, [_syntax_problem(error)]) from None
    except (RecursionError, ValueError):
        raise Invalid(what, ["nested too deeply, or holds an enormous number"]) from None


def _syntax_problem(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos :]
    if before.endswith(",") and after.startswith(("}", "]")):
        line = before.count("\n") + 1
        column = len(before.rpartition("\n")[2])
        return f"line {line}, column {column}: remove this comma"
    if after.startswith(("//", "/*", "#", "```")):
        return f"line {error.lineno}: JSON cannot hold comments or Markdown fences"
    if not error.doc.strip():
        return "it is empty"
    return f"line {error.lineno}, column {error.colno}: {error.msg}"


def to_json(value: object, zone: tzinfo = UTC) -> str:
    """JSON for any model value, with instants written in `zone`."""

    def plain(item: object) -> object:
        if isinstance(item, datetime):
            return item.astimezone(zone).isoformat(timespec="seconds")
        if isinstance(item, Place | PurePath):
            return str(item)
        if isinstance(item, set | frozenset):
            return sorted(item)
        if attrs.has(cls := type(item)):
            return {field.name: getattr(item, field.name) for field in attrs.fields(cls)}
        raise TypeError(f"{cls.__name__} has no JSON form")

    return json.dumps(value, default=plain)


def about(text: str, **schema: object) -> dict[str, object]:
    """Field metadata for `schema_of`: a description, and any other JSON Schema keywords."""
    return {"description": text, **schema}


def schema_of(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a type that `structure` accepts."""
    origin = get_origin(kind)
    args = get_args(kind)
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    if origin is Literal:
        return {"enum": list(args)}
    if origin in (Union, types.UnionType):
        choices = [schema_of(arg) for arg in args if arg is not types.NoneType]
        if len(choices) == 1:
            return choices[0]
        return {"anyOf": choices}
    if origin in (list, tuple):
        return {"type": "array", "items": schema_of(args[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(args[1])}
    if not attrs.has(kind):
        return {}
    fields = attrs.fields(kind)
    return {
        "type": "object",
        "properties": {field.name: _field_schema(field) for field in fields},
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
        "additionalProperties": False,
    }


_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"} | dict.fromkeys(
    (str, datetime, Path, Place), "string"
)


def _field_schema(field: "attrs.Attribute[Any]") -> dict[str, Any]:
    default = {"default": field.default} if isinstance(field.default, str | int | float) else {}
    return schema_of(field.type) | default | dict(field.metadata)


def _problems(error: BaseException, path: str) -> Iterator[str]:
    if isinstance(error, cattrs.ClassValidationError):
        named, general = error.group_exceptions()
        for cause, field in named:
            yield from _problems(cause, f"{path}.{field.name}")
        for cause in general:
            yield from _problems(cause, path)
    elif isinstance(error, cattrs.IterableValidationError):
        indexed, _ = error.group_exceptions()
        for cause, item in indexed:
            if isinstance(item.index, int):
                step = f"[{item.index}]"
            else:
                step = f".{item.index}"
            yield from _problems(cause, path + step)
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [field.name for field in attrs.fields(error.cl)]
        for key in sorted(map(str, error.extra_fields)):
            nearest = difflib.get_close_matches(key.lower(), known, 1, cutoff=0)
            advice = f'; did you mean "{nearest[0]}"?' if nearest else ""
            yield f"{path}.{key}: unknown key{advice}".lstrip(".")
    else:
        if isinstance(error, KeyError):
            reason = "is required"
        else:
            reason = str(error)
        yield f"{path.lstrip('.')}: {reason}" if path else reason


def _expected(wanted: str, value: object) -> ValueError:
    return ValueError(f"expected {wanted}, got {json.dumps(value, default=str)[:60]}")


def _text(value: object, _: object = None) -> str:
    # Ids may be written as numbers.
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise _expected("text", value)
    return well_formed(str(value))


def _flag(value: object, _: object) -> bool:
    if not isinstance(value, bool):
        raise _expected("true or false", value)
    return value


def _whole(value: object, _: object) -> int:
    if isinstance(value, int | float | str) and re.fullmatch(r"-?\d{1,18}(\.0)?", str(value)):
        return int(str(value).removesuffix(".0"))
    raise _expected("a whole number", value)


def _number(value: object, _: object) -> float:
    with suppress(ValueError):
        number = float(str(value))
        if abs(number) < 1e18:  # Which NaN and infinity are not.
            return number
    raise _expected("a number", value)


def _choice(value: object, kind: Any) -> object:
    for choice in get_args(kind):
        if choice == value or str(choice) == str(value).strip().lower():
            return choice
    raise _expected("one of " + ", ".join(map(str, get_args(kind))), value)


def _shaped(shape: type, wanted: str, make: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Check a value's JSON shape first, since cattrs would take a string for a list of letters."""

    def factory(kind: Any) -> Callable[[Any, Any], Any]:
        hook = make(kind)

        def checked(value: Any, _: Any) -> Any:
            if not isinstance(value, shape):
                raise _expected(wanted, value)
            return hook(value, kind)

        return checked

    return factory


def _generic(origin: object) -> Callable[[object], bool]:
    return lambda kind: get_origin(kind) is origin


def _instant(value: object, _: object) -> datetime:
    if not re.search(r"(?i)(z|utc|[+-]\d\d:?\d\d)$", text := _text(value).strip()):
        raise EnsoError(f"{text!r} needs an offset, like 2026-03-08T09:00:00+01:00")
    return parse_instant(text, UTC)


converter.register_structure_hook_factory(
    attrs.has, _shaped(dict, "an object", converter.gen_structure_attrs_fromdict)
)
converter.register_structure_hook_factory(
    _generic(dict),
    _shaped(dict, "an object", converter.gen_structure_mapping),
)
converter.register_structure_hook_factory(
    _generic(list),
    _shaped(list, "a list", lambda kind: cattrs.cols.list_structure_factory(kind, converter)),
)
converter.register_structure_hook_func(_generic(Literal), _choice)
converter.register_structure_hook(str, _text)
converter.register_structure_hook(bool, _flag)
converter.register_structure_hook(int, _whole)
converter.register_structure_hook(float, _number)
converter.register_structure_hook(datetime, _instant)
converter.register_structure_hook(Place, lambda value, _: Place.parse(_text(value)))
