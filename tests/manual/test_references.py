"""What the manual, the help and the bundled skills refer to exists."""

import re
import shlex

import click

from enso.chat.commands import catalog as chat
from enso.cli.main import enso as root
from tests.support.harness import ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(command=root, path="enso"):
    yield path, command
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx):
            if not (child := command.get_command(ctx, name)).hidden:
                yield from commands(child, f"{path} {name}")


def pages():
    return [*MANUAL, *ROOT.glob("enso/home/**/*.md")]


def shown_commands(text):
    """Every `enso …` that a fenced shell example runs."""
    for block in re.findall(r"^ *```(?:sh|bash)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        block = re.sub(r"<<-?\s*['\"]?(\w+)['\"]?.*?\n\s*\1$", "", block, flags=re.S | re.M)
        lexer = shlex.shlex(block.replace("\\\n", " "), posix=True, punctuation_chars="|&;<>\n")
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
        words, skipping = [], False
        lexer.instream = type(lexer.instream)(
            re.sub(r"(?m)(^|  +)# .*$", "", lexer.instream.read())
        )
        for word in [*lexer, "\n"]:
            if word and not word.strip("|&;\n"):
                if words[:1] == ["enso"]:
                    yield words[1:]
                words, skipping = [], False
            elif word in ("<", ">", ">>"):
                skipping = True
            elif not skipping and (words or not re.match(r"\w+=", word)):
                words.append(word)


def parse(args):
    """Run the real parser over the arguments, without reading files or running anything."""
    command = root
    if args[:1] == ["undo"] and args[1].isdecimal():
        args = ["undo", "put-back", *args[1:]]
    while isinstance(command, click.Group) and args and not args[0].startswith("-"):
        command, args = command.get_command(click.Context(command), args[0]), args[1:]
        assert command is not None, "no such command"
    ctx = click.Context(command, **(root.context_settings | command.context_settings))
    given, rest, _ = command.make_parser(ctx).parse_args(list(args))
    assert not rest, f"unexpected {rest}"
    for param in command.params if "help" not in given else ():
        value = given.get(param.name)
        assert isinstance(value, str | tuple | list) or not param.required, f"no {param.name}"
        if isinstance(value, str) and isinstance(param.type, click.Choice):
            param.type.convert(value, param, ctx)


def failures(examples):
    for where, args in examples:
        try:
            parse(args)
        except (AssertionError, click.UsageError) as error:
            yield f"{where}: enso {shlex.join(args)}: {error}"


def test_every_command_has_an_example_that_parses():
    examples = []
    for path, command in commands():
        found = re.search(r"Example: (.*)", command.help or "")
        assert found, f"{path} has no example"
        shown = list(shown_commands(f"```sh\n{found[1]}\n```"))
        assert shown or path in found[1], f"the example of {path} does not run it"
        examples += [(path, args) for args in shown]
    assert list(failures(examples)) == []


def test_every_command_in_the_manual_and_the_bundled_skills_parses():
    examples = [(page, args) for page in pages() for args in shown_commands(page.read_text())]
    assert examples
    assert list(failures(examples)) == []


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def flags_of(command):
    names = (name for param in command.params for name in (*param.opts, *param.secondary_opts))
    return {"--help", *names}


def is_real(words, known):
    """Whether a mention names a command and only its flags. It may leave out the arguments."""
    path = "enso"
    while isinstance(known[path], click.Group) and words and not words[0].startswith("-"):
        path, words = f"{path} {words[0]}", words[1:]
        if path not in known:
            return False
    return {word for word in words if word.startswith("--")} <= flags_of(known[path])


def test_every_command_that_a_sentence_mentions_exists_with_its_flags():
    known = dict(commands())
    mentions = [
        (page.name, span.removeprefix("enso "))
        for page in MANUAL
        for span in code_spans(page)
        if span.startswith("enso ") or (" " in span and f"enso {span.split()[0]}" in known)
    ]
    assert mentions
    assert [each for each in mentions if not is_real(each[1].split(), known)] == []


def test_every_flag_that_a_sentence_mentions_alone_exists():
    flags = {flag for _, command in commands() for flag in flags_of(command)}
    of_other_programs = {"--local", "--sandbox"}
    mentioned = {
        re.split("[ =]", span)[0]
        for page in MANUAL
        if page.name != "providers.md"  # Its flags are those of the agent CLIs.
        for span in code_spans(page)
        if re.match(r"--\w", span)
    }
    assert mentioned - flags == of_other_programs


def test_the_manual_names_every_chat_command_and_no_other():
    mentioned = {
        name
        for page in MANUAL
        if page.name not in ("web.md", "extending.md")  # Their slashes begin addresses.
        for name in re.findall(r"(?m)(?:^|^> |[ (]`)[/!]([a-z]+)(?=[ `]|$)", page.read_text())
    }
    aliases = {alias for command in chat.COMMANDS.values() for alias in command.aliases}
    not_the_services = {"exit", "stauts", "newbot", "setprivacy"}
    assert mentioned - aliases - not_the_services == set(chat.COMMANDS)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each local link's file and anchor."""
    for target in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        if not target.startswith("https://"):
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in MANUAL
        for file, anchor in links(page)
        if not file.is_file() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = MANUAL
    assert {page.resolve() for page in others} <= {file for file, _ in links(readme)}
