"""Describes everything that a program can rely on, as sorted lines of facts.

To freeze a release, run `python -m tests.interface.survey > fixtures/interface/N.json`.
"""

import inspect
import json
import os
import re
import shlex
import shutil
import tempfile
import typing
from pathlib import Path

import attrs
import click
from click.testing import CliRunner

import actors
from enso.cli.main import enso as root_command
from enso.operations import find
from enso.web.app import PAGES
from tests.support.harness import FIXTURES, ROOT, Enso, until

BEAT = {"title": "t", "instructions": "i", "completion": "c", "allowed_actions": "a"}
GATED_BEAT = BEAT | {"schedule": "0 0 29 2 *", "gate_script": "exit 1"}
# No such message exists, so saving and reading this note give the shape of a tool's error.
NOTE = {"id": "n", "topic": "t", "summary": "s", "source_messages": [999]}

# These run in order on a copy of the first released home.
SCRIPT = f"""
    init; status; doctor --quick; providers; usage --since 9999d; connect status; connect cancel
    config show; config check; config set agent.timeout 60; config unset agent.timeout
    workspace list; workspace create spare; workspace audit --fix
    skill list; skill show enso-jobs; tool list; browser list; update status; web status
    job list; job show inbox-triage; job next morning-brief; job run morning-brief
    job create extra --schedule @daily --prompt p; job update extra --disabled; job delete extra
    runs list; runs show 1; message send hello --to terminal:default; message list
    heartbeat list --all; heartbeat show HB-001; heartbeat history HB-001
    heartbeat create --file {shlex.quote("<" + json.dumps(GATED_BEAT))}
    heartbeat check NEW; heartbeat resume NEW; heartbeat note NEW n; heartbeat action NEW key
    heartbeat action-result NEW key --status failed; heartbeat wait NEW --message m
    heartbeat show NEW; heartbeat pause NEW; heartbeat cancel NEW --message m
    project list; project add ZZ --name z --stages a,b:human; project sync ZZ
    task list --all; task show GJ-001; workflow show GJ-001; task sweep
    task add t --project ZZ; task edit ZZ-1 --priority 2; task note ZZ-1 n; task ref ZZ-1 url u
    task advance ZZ-1 -m m; task return ZZ-1 -m m; task block ZZ-1 -m m; task resume ZZ-1
    task drop ZZ-1 -m m; workflow init ZZ --preset basic
    memory search boiler; memory recent; memory recent --kind episodes; memory show 1
    memory pending; memory export out.jsonl; memory import out.jsonl
    tool call memory_search --args '{{}}'
    tool call memory_save --args {shlex.quote(json.dumps(NOTE))}
    tool call memory_read --args '{{"id": "n"}}'; memory forget 1
    today; grant add web; grant list; grant revoke 1; connect list
    heartbeat remind r --at 2100-01-01
    job create hooked --events --prompt p; job hook hooked; job delete hooked
    knowledge list; knowledge search boiler; knowledge show Boiler; knowledge audit
    knowledge create New text; knowledge update New more --append; knowledge move New Newer
    table exec 'CREATE TABLE t (a)'; table register t -d d; table list; table schema t
    table query 'SELECT 1 AS a'; table unregister t; backup out.tar.gz; task show ZZ-999
"""
# The keys below these are the user's own names, not fields.
NAMED_BY_USER = re.compile(r"\.(config|tasks|turns|returns|hooks|properties|inputSchema)\.")


def survey(enso):
    """`facts` may only grow in a later release, and each list in `required` may only shrink."""
    shutil.rmtree(enso.home.root)
    shutil.copytree(FIXTURES / "homes/1", enso.home.root)
    enso.configure(providers={"claude": {"path": str(enso.user_home / "bin/claude")}})
    enso.configure(transports={"telegram": {"bot_token": ""}})
    enso.configure(runs={"max_age_days": 36_500})  # Or its runs would go as the fixture ages.
    required = {}
    facts = {
        "commands": command_facts(root_command, "enso", required),
        "output": output_facts(enso),
        "results": result_facts(),
        "config": schema_facts(run(enso, "config schema"), "config", required),
        "tools": tool_facts(enso, required),
        "variables": variable_facts(enso),
        # A route that takes a whole path also takes a single name.
        "routes": [*PAGES, *(route.replace(":path", "") for route in PAGES)],
        "actors": actor_facts(),
    }
    return {
        "facts": {area: sorted(set(lines)) for area, lines in facts.items()},
        "required": {name: sorted(names) for name, names in sorted(required.items()) if names},
    }


def run(enso, line):
    """Run a command in this process. An argument that starts with < is given on stdin."""
    words = shlex.split(line)
    stdin = "".join(word[1:] for word in words if word.startswith("<"))
    words = ["-" if word.startswith("<") else word for word in words]
    done = CliRunner().invoke(root_command, [*words, "--json"], input=stdin, env=enso.environ)
    assert done.stdout.startswith(("{", "[")), f"{line}: {done.output}"
    return json.loads(done.stdout)


def command_facts(command, path, required):
    yield path
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    required[path] = []
    for param in command.params:
        names = [f"argument {arguments.index(param) + 1}"] if param in arguments else param.opts
        for name in [*names, *param.secondary_opts]:
            yield f"{path} {name}{' (flag)' if getattr(param, 'is_flag', False) else ''}"
        for choice in getattr(param.type, "choices", ()):
            yield f"{path} {names[0]} = {choice}"
        if param.required:
            required[path].append(names[0])
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_facts(command.get_command(context, name), f"{path} {name}", required)


def output_facts(enso):
    new_beat = ""
    for line in re.split(r"[;\n]", SCRIPT.strip()):
        printed = run(enso, line.replace("NEW", new_beat))
        if "heartbeat create" in line:
            new_beat = printed["ref"]
        command = " ".join(line.split()[:3])
        for path in value_paths(printed, ""):
            if not NAMED_BY_USER.search(path):
                yield f"{command}: {path}"
    for path in value_paths(enso.json("chat", "hello"), ""):
        yield f"chat: {path}"


def value_paths(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from value_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from value_paths(item, f"{path}[]")


def operation_names():
    sources = (path.read_text() for path in (ROOT / "enso").rglob("*.py"))
    return sorted(re.findall(r'@operation\(\s*"([\w.]+)"', "".join(sources)))


def result_facts():
    """The declared results, which also cover the commands that need a platform or a network."""
    for name in operation_names():
        result = typing.get_type_hints(find(name).handler)["return"]
        for path in type_paths(result, "", ()):
            yield f"{name}: {path}"


def type_paths(kind, path, enclosing):
    if attrs.has(kind) and kind not in enclosing and kind.__name__ != "Place":
        for field in attrs.fields(kind):
            yield f"{path}.{field.name}"
            yield from type_paths(field.type, f"{path}.{field.name}", (*enclosing, kind))
    for argument in typing.get_args(kind):
        if isinstance(argument, str):
            yield f"{path} = {argument}"
        else:
            yield from type_paths(argument, path, enclosing)


def schema_facts(schema, path, required):
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    if "default" in schema:
        yield f"{path} defaults to {schema['default']!r}"
    for value in schema.get("enum", ()):
        yield f"{path} = {value}"
    if "properties" in schema:
        required[path] = schema.get("required", [])
    for name, inner in schema.get("properties", {}).items():
        yield from schema_facts(inner, f"{path}.{name}", required)
    for inner in schema.get("anyOf", ()):
        yield from schema_facts(inner, path, required)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from schema_facts(schema[key], f"{path}.*", required)


def tool_facts(enso, required):
    for tool in run(enso, "tool list"):
        yield from schema_facts(tool["inputSchema"], tool["name"], required)


def variable_facts(enso):
    """The variables that each kind of program is really given, and those that Enso reads."""

    def dump(name):
        return f"env > {enso.user_home}/{name}.draft; mv {enso.user_home}/{name}.{{draft,env}}"

    def agent_dump(name):
        return f"RUN: bash -c '{dump(name)}'"

    stage = {"name": "only", "command": dump("stage")}
    project = {"name": "v", "workspace": "default", "stages": [stage]}
    enso.configure(projects={"VV": project | {"hooks": {"after:done": dump("hook")}}})
    scripts = f"--prerun-script '{dump('prerun')}' --postrun-script '{dump('postrun')}'"
    prompt = shlex.quote(agent_dump("job"))
    run(
        enso,
        f"job create v --schedule @daily --notify terminal:default {scripts} --prompt {prompt}",
    )
    for line in ("job run v", "project sync VV", "task add t --project VV", "job run vv-only"):
        run(enso, line)
    beat = GATED_BEAT | {"instructions": agent_dump("beat"), "gate_script": dump("gate")}
    beat |= {"followup_at": "2000-01-01T00:00Z"}
    ref = run(enso, f"heartbeat create --file {shlex.quote('<' + json.dumps(beat))}")["ref"]
    run(enso, f"heartbeat resume {ref}")
    service = enso.serve()
    enso.cli("chat", agent_dump("chat"))
    until((enso.user_home / "beat.env").exists)
    service.terminate()
    service.wait()
    for path in enso.user_home.glob("*.env"):
        for name in re.findall(r"(?m)^ENSO_\w+", path.read_text()):
            yield f"{path.stem} gets {name}"
    source = "".join(path.read_text() for path in (ROOT / "enso").rglob("*.py"))
    for name in re.findall(r"ENSO_(?:CHROME|COMPLETE|DEBUG|ERROR|HOME|\w+_URL)\b", source):
        yield f"Enso reads {name}"


def actor_facts():
    for name in actors.__all__:
        exported = getattr(actors, name)
        yield name
        members = {"": exported}
        if inspect.isclass(exported) and not issubclass(exported, Exception):
            members |= {f".{key}": getattr(exported, key) for key in dir(exported) if key[0] != "_"}
        for suffix, member in members.items():
            yield f"{name}{suffix}"
            if callable(member) and getattr(member, "__module__", "").startswith("actors"):
                for parameter in parameters_of(member):
                    yield f"{name}{suffix}({parameter})"


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        return []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = Enso(Path(scratch))
        made.prepare()
        os.chdir(scratch)
        print(json.dumps(survey(made), indent=1, ensure_ascii=False))
