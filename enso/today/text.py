"""The overview in words: Markdown for a chat, and plain text for a terminal."""

from collections.abc import Iterator
from datetime import date, tzinfo

from attrs import frozen

from enso.agenda.model import Agenda, Event
from enso.agenda.text import DATA_NOTICE, time_of
from enso.core.text import as_code, count, one_line
from enso.core.wording import as_text, when
from enso.today.model import Item, Tally, Today
from enso.usage.model import cost, dollars

MAX_LINES = 15
_STATES = {
    "your_turn": "waits for you",
    "blocked": "is blocked",
    "flagged": "is flagged",
    "broken": "cannot run",
    "blind": "is not working",
    "cut_off": "is out of reach",
    "failed": "failed",
    "failed_events": "has failed events",
    "held_up": "cannot start on its events",
    "hook_failed": "has a step that failed",
    "interrupted": "was interrupted",
    "missed": "did not run",
    "parked": "was not delivered",
    "paused": "is paused",
    "queued": "waits its turn",
    "running": "is running",
    "spent": "is spent",
    "uncertain": "is in doubt",
    "unsent": "waits to be sent",
}
# The kinds whose items have a name. The others have only a title.
_KINDS = {
    "task": "Task",
    "job": "Job",
    "beat": "Beat",
    "reminder": "Reminder",
    "chat": "Chat",
    "background": "Background work",
}


@frozen
class Writer:
    """Names, titles and errors are other people's words, so they never become markup."""

    zone: tzinfo
    is_markdown: bool
    is_for_agent: bool = False

    def day(self, today: Today) -> str:
        local = today.now.astimezone(self.zone)
        needs = [self._need(item) for item in today.needs]
        running = [self.item(item) for item in today.running]
        ran = [self._tally(tally) for tally in today.ran]
        coming = [self._planned(item) for item in today.coming]
        blocks = [
            f"{local:%A} {local.day} {local:%B, %H:%M} ({self.zone})",
            *today.warnings,
            *(self._calendar(today.calendar, local.date()) if today.calendar else ()),
            self.section("Needs you", needs, "Nothing needs you."),
            self.section("Running", running, ""),
            self.section("Ran today", ran, "Nothing has run today."),
            self.section("Next", coming, "Nothing is scheduled."),
            self._spending(today),
        ]
        return "\n\n".join(filter(None, blocks))

    def section(self, heading: str, lines: list[str], empty: str, most: int = MAX_LINES) -> str:
        if not lines:
            return empty
        if self.is_markdown:
            heading = f"**{heading}**"
            if len(lines) > most:
                lines = [*lines[:most], f"and {len(lines) - most:,} more"]
        return "\n".join([heading, *(f"- {line}" for line in lines)])

    def item(self, item: Item, detail_size: int = 120) -> str:
        """One line, such as ``Job `backup` failed (09:00): No space left``."""
        line = f"{self.subject(item)} {_STATES.get(item.state, item.state)}".strip()
        if item.at:
            line += f" ({self._time(item)})"
        if item.detail:
            line += f": {self._quote(item.detail, detail_size)}"
        return line

    def subject(self, item: Item | Tally) -> str:
        """The name comes before the title, so that no title can pass for another's name."""
        title = self._quote(item.title, 80)
        if item.kind not in _KINDS:
            return title
        kind = _KINDS[item.kind]
        name = one_line(item.name, 100)
        if self.is_markdown:
            if item.kind in ("beat", "reminder"):  # A phone has no use for their references.
                return f"{'Follow-up' if item.kind == 'beat' else kind} “{title}”"
            name = as_code(name)
        if item.title == item.name:
            return f"{kind} {name}"
        return f"{kind} {name} “{title}”"

    def _calendar(self, agenda: Agenda, today: date) -> Iterator[str]:
        lines = [self._event(event, today) for event in agenda.events if not event.declined]
        yield from (self._quote(warning, 400) for warning in agenda.warnings)
        if lines and self.is_for_agent:
            yield DATA_NOTICE
        yield self.section("Calendar", lines, "" if agenda.warnings else "No events today.")

    def _event(self, event: Event, today: date) -> str:
        line = f"{time_of(event, self.zone, today)} “{self._quote(event.title, 80)}”"
        if event.location:
            line += f" at “{self._quote(event.location, 80)}”"
        return line

    def _need(self, item: Item) -> str:
        """A terminal is given the commands. In a chat, buttons take their place."""
        if self.is_markdown:
            return self.item(item)
        steps = [f"{step.purpose}: {step.command}" for step in item.steps]
        return "\n    ".join([self.item(item), *steps])

    def _planned(self, item: Item) -> str:
        line = f"{self._time(item)} {self.subject(item)}"
        return f"{line}: {item.detail}" if item.detail else line

    def _spending(self, today: Today) -> str:
        line = "Spent today: nothing."
        if today.spent.turns:
            turns = "" if self.is_markdown else f", in {count(today.spent.turns, 'turn')}"
            line = f"Spent today: {cost(today.spent)}{turns}."
        if today.budget_usd is not None:
            line += f" The daily budget is {dollars(today.budget_usd)}."
        return line

    def _tally(self, tally: Tally) -> str:
        return f"{self.subject(tally)}: {', '.join(_outcomes(tally))}"

    def _time(self, item: Item) -> str:
        return when(item.at, self.zone) if item.at else ""

    def _quote(self, words: str, size: int) -> str:
        line = one_line(words, size)
        return as_text(line) if self.is_markdown else line


def _outcomes(tally: Tally) -> Iterator[str]:
    numbers = {
        "failed": tally.failed,
        "sent" if tally.kind == "reminder" else "ok": tally.ok,
        "with nothing to do": tally.no_work,
        "skipped": tally.skipped - tally.over_budget,
        "skipped because the budget was spent": tally.over_budget,
    }
    return (f"{number:,} {outcome}" for outcome, number in numbers.items() if number)
