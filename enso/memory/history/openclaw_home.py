"""What an OpenClaw home holds besides its sessions: notes, a persona and schedules."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from attrs import Factory, frozen

from enso.core.errors import MAX_INPUT, EnsoError, check_size
from enso.core.files import decode
from enso.core.loose_json import Record, as_list, as_record, as_text
from enso.core.redact import hide_secrets
from enso.core.text import one_line, printable, well_formed
from enso.core.times import now
from enso.memory.entries import MAX_TEXT
from enso.memory.fields import MAX_SUMMARY, MAX_TOPIC
from enso.memory.history.files import File, naming_damage, opened
from enso.memory.history.model import as_instant
from enso.memory.model import ImportedNote

_WANTED = re.compile(r"(?:USER|MEMORY|SOUL|IDENTITY)\.md|jobs\.json")
_HEADING = re.compile(r"(?m)^#{1,6} +(.*)$")
_ITEM = re.compile(r"\n\s*\n|\n(?=[-*+] )")
# What is left of the template: a rule, a hint in italics, or a field that nobody filled in.
_UNFILLED = re.compile(r"[-*_]{3,}|(?:[-*+] +\*\*[^*]+\*\*:?)?\s*(?:_[^_]+_|\*\([^*]+\)\*)?")
_MINUTE, _HOUR = 60_000, 3_600_000


@frozen
class Offer:
    """Something that is taken over only if its owner wants it. It may have no ready command."""

    what: str
    command: str = ""


@frozen
class Belongings:
    notes: list[ImportedNote] = Factory(list)
    offers: list[Offer] = Factory(list)
    warnings: list[str] = Factory(list)


def read(path: Path, workspace: str, instructions: Path) -> Belongings:
    """`instructions` is the file in which a persona would go. This blocks."""
    found = Belongings()
    with opened(path, _WANTED) as files:
        for file in files:
            folder = file.name.rpartition("/")[0].rpartition("/")[2]
            if file.basename == "jobs.json" and folder == "cron":
                found.offers.extend(_schedules(file, workspace))
            elif not _WANTED.fullmatch(file.basename) or file.basename == "jobs.json":
                continue
            elif folder.startswith("workspace-"):
                name = one_line(file.name)
                found.warnings.append(f"Left out another agent's {name}. Import its folder alone.")
            elif folder not in ("", "workspace"):
                continue
            elif file.basename in ("USER.md", "MEMORY.md"):
                found.notes.extend(_notes(file))
            else:
                found.offers.append(_persona(file, instructions))
    return found


def _text(file: File) -> str:
    check_size(file.name, file.size, MAX_INPUT)
    with naming_damage(file.name), file.open() as stream:
        return decode(stream.read(MAX_INPUT), file.name)


def _notes(file: File) -> Iterator[ImportedNote]:
    """Cut a file at its headings, and then into notes that a prompt can quote whole."""
    untitled, *sections = _HEADING.split(hide_secrets(_text(file)))
    for heading, body in [("", untitled), *zip(sections[::2], sections[1::2], strict=True)]:
        topic = one_line(heading, MAX_TOPIC) or file.basename
        texts: list[str] = []
        for item in map(str.strip, _ITEM.split(body)):
            if _UNFILLED.fullmatch(item):
                continue
            if texts and len(texts[-1]) + len(item) < MAX_TEXT:
                texts[-1] += f"\n{item}"
            else:
                texts += (item[at : at + MAX_SUMMARY] for at in range(0, len(item), MAX_SUMMARY))
        for text in texts:
            yield ImportedNote(file.basename, topic, text, pinned=file.basename == "USER.md")


def _persona(file: File, instructions: Path) -> Offer:
    if file.path is None:
        return Offer(f"To keep the persona, add {one_line(file.name)} to {instructions}.")
    command = f"cat {shlex.quote(str(file.path))} >> {shlex.quote(str(instructions))}"
    return Offer(f"To keep the persona in {file.basename}:", command)


def _schedules(file: File, workspace: str) -> Iterator[Offer]:
    try:
        document = json.loads(_text(file))
    except (ValueError, RecursionError, EnsoError):
        yield Offer(f"The schedules in {one_line(file.name)} could not be read.")
        return
    for job in map(as_record, as_list(as_record(document).get("jobs"))):
        payload = as_record(job.get("payload"))
        prompt = _clean(payload.get("message") or payload.get("text"))
        if prompt and job.get("enabled") is not False:
            yield from _schedule(job, prompt, workspace)


def _schedule(job: Record, prompt: str, workspace: str) -> Iterator[Offer]:
    name = one_line(_clean(job.get("name")) or prompt, 60)
    schedule = as_record(job.get("schedule"))
    at = as_instant(schedule.get("at") or schedule.get("atMs"))
    cron = _clean(schedule.get("expr")) or _as_cron(schedule.get("everyMs"))
    if at is not None:
        if at > now():
            words = ["heartbeat", "remind", "--at", at.isoformat(), "--", prompt]
            yield Offer(f"To be reminded of “{name}”:", shlex.join(["enso", *words]))
    elif len(cron.split()) == 5:
        words = ["job", "create", "--workspace", workspace, "--schedule", cron]
        if zone := _clean(schedule.get("tz")):
            words += ["--timezone", zone]
        words += ["--prompt", prompt, "--", name]
        yield Offer(f"To keep the schedule “{name}”:", shlex.join(["enso", *words]))
    else:
        yield Offer(f"“{name}” has no five-field schedule. Ask Enso in chat to set it up.")


def _as_cron(every_ms: object) -> str:
    """Return the cron fields for an interval that divides an hour or a day, and otherwise ""."""
    for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30):
        if every_ms == minutes * _MINUTE:
            return f"*/{minutes} * * * *"
    for hours in (1, 2, 3, 4, 6, 8, 12):
        if every_ms == hours * _HOUR:
            return f"0 */{hours} * * *"
    return ""


def _clean(value: object) -> str:
    return hide_secrets(printable(well_formed(as_text(value)))).strip()
