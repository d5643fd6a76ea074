"""The manual's keys are those of config.json, and its examples of setting them work."""

import re

from tests.manual.test_references import MANUAL, shown_commands

# Its examples are run in a copy that has the provider and the platform which they add.
PAGES = [page for page in MANUAL if page.name != "extending.md"]


def parts_of(schema, definitions):
    """A schema, with all that it refers to or chooses from."""
    if isinstance(schema, dict):
        yield schema
        if "$ref" in schema:
            yield from parts_of(definitions[schema["$ref"].rpartition("/")[2]], definitions)
        for each in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]:
            yield from parts_of(each, definitions)


def keys_in(schema, definitions, prefix=""):
    """Each key's path, with `*` for a name that the owner chooses."""
    for part in parts_of(schema, definitions):
        below = part.get("properties", {}) | {"*": part.get("additionalProperties")}
        for name, inner in below.items():
            if isinstance(inner, dict):
                yield prefix + name
                yield from keys_in(inner, definitions, f"{prefix}{name}.")


async def test_the_manual_names_every_key_and_no_other(enso):
    async with enso.offline():
        schema = await enso.call("settings.schema")
    keys = set(keys_in(schema, schema.get("$defs", {})))
    text = "\n".join(page.read_text() for page in PAGES if page.name != "changelog.md")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    words = set(re.findall(r"\w+", code))
    assert {key for key in keys if key.rpartition(".")[2] not in {*words, "*"}} == set()

    tops = "|".join(key for key in keys if "." not in key)
    named = set(re.findall(rf"`((?:{tops})(?:\.\w+)+)`", text))
    known = re.compile("|".join(re.escape(key).replace(r"\*", r"\w+") for key in keys))
    assert len(named) > 20
    assert {key for key in named if not known.fullmatch(key)} == {"web.log", "web.pid"}  # Files.


async def test_every_setting_that_the_manual_shows_is_accepted(enso):
    text = "\n".join(page.read_text() for page in PAGES)
    in_sentences = "\n".join(re.findall(r"`(enso config set \S+ [^`]+)`", text))
    commands = shown_commands(f"{text}\n```sh\n{in_sentences}\n```")
    settings = [words[2:4] for words in commands if words[:2] == ["config", "set"]]
    project = {"name": "Shop", "workspace": "default", "stages": ["work"]}
    slack = {"bot_token": "", "app_token": ""}
    enso.configure(providers={"codex": {}}, projects={"KEY": project}, transports={"slack": slack})
    assert len(settings) > 15
    async with enso.offline():
        for name in ("side-project", "work"):
            await enso.call("workspaces.create", name=name)
        for path, value in settings:
            await enso.call("settings.set", path=path, value=value)
