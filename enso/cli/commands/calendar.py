import sys
from typing import Any

import click

from enso.cli.kit import TEXT, Group, call, echo, options, report, report_rows
from enso.core.errors import EnsoError
from enso.core.text import to_the_minute

ADDRESSES = """\
iCloud: https://caldav.icloud.com, with an app password from account.apple.com
Fastmail: https://caldav.fastmail.com, with an app password from Privacy & Security
Yahoo: https://caldav.calendar.yahoo.com, with an app password from Account security
Google and Outlook: the calendar's secret iCalendar address, which Enso can only read"""

span_options = options(
    click.option("--from", "first", help="A date or time. By default today."),
    click.option("--to", "last", help="The last day, or a time. By default a week is shown."),
    click.option("--account", help="Only this account."),
)
detail_options = options(
    click.option("--end", help="A time, or for whole days the day after the last."),
    click.option("--location", help="Where it is."),
    click.option("--notes", type=TEXT, help="Its description, or - for stdin."),
    click.option("--repeat", help="daily, weekly, monthly, yearly, or an iCalendar rule."),
    click.option("--timezone", help="The zone of its times, if not the home's."),
    click.option("--attendee", "attendees", multiple=True, help="A mail address to invite."),
)
series_option = click.option("--series", is_flag=True, help="Every occurrence, not just this one.")


@click.group(cls=Group)
def calendar() -> None:
    """Read and change your calendars.

    Example: enso calendar events --to tomorrow
    """


@calendar.command()
@click.argument("name")
@click.option("--url", required=True, type=TEXT, help="CalDAV or iCalendar; - for stdin.")
@click.option("--user", help="Your user name on a CalDAV server.")
@click.option("--password", type=TEXT, help="An app password, or - for stdin.")
@click.option("--email", help="Your address in invitations, if the server does not know it.")
def add(password: str | None, **request: Any) -> None:
    """Connect a CalDAV account, or an iCalendar address for reading.

    Example: enso calendar add home --url https://caldav.fastmail.com --user me@example.com
    """
    if request["user"] and password is None and sys.stdin.isatty():
        password = click.prompt("App password", hide_input=True, err=True)
    added = call("agenda.add", password=password, **request)
    report(added, _connected(added))


@calendar.command("list")
def list_accounts() -> None:
    """List the accounts, and when each was last read.

    Example: enso calendar list
    """
    columns: dict[str, Any] = {
        "Name": "name",
        "Host": "host",
        "User": "user",
        "Access": lambda row: "read" if row["read_only"] else "read and write",
        "Last read": lambda row: to_the_minute(row["read_at"] or ""),
        "Trouble": "trouble",
    }
    empty = "No calendar is connected. Connect one: enso calendar add NAME --url URL"
    report_rows(call("agenda.list"), columns, empty)


@calendar.command()
@click.argument("name")
def remove(name: str) -> None:
    """Disconnect an account. Its events stay on their server.

    Example: enso calendar remove home
    """
    report(call("agenda.remove", name=name), f"The calendar {name} is disconnected.")


@calendar.command()
@span_options
def events(**request: Any) -> None:
    """List events, with each occurrence of those that repeat.

    Example: enso calendar events --from 2030-03-11 --to 2030-03-17
    """
    _report(call("agenda.events", **request), "rows")


@calendar.command()
@span_options
@click.option("--hours", help="The part of each day to look in. By default 09:00-17:00.")
@click.option("--minutes", type=int, help="The shortest gap to show. By default 30.")
def free(**request: Any) -> None:
    """List the gaps between events.

    Example: enso calendar free --from tomorrow --to tomorrow --minutes 60
    """
    _report(call("agenda.free", **request), "rows")


@calendar.command()
@click.argument("title")
@click.option("--start", required=True, help="A time, or a date for whole days.")
@detail_options
@click.option("--calendar", help="ACCOUNT or ACCOUNT/CALENDAR, if you have several.")
def create(**request: Any) -> None:
    """Create an event. Without --end it lasts an hour, or a day.

    Example: enso calendar create Dentist --start 2030-03-12T09:00 --end 2030-03-12T09:45
    """
    _report(call("agenda.create", **request), "event")


@calendar.command()
@click.argument("id")
@click.option("--title", help="Its new title.")
@click.option("--start", help="A time or a date. Without --end, it stays as long.")
@detail_options
@click.option("--uninvite", multiple=True, help="An attendee to take off.")
@series_option
def update(**request: Any) -> None:
    """Change an event, or one occurrence of a series.

    Example: enso calendar update home:3f9a1c07be --start 2030-03-12T11:00
    """
    _report(call("agenda.update", **request), "event")


@calendar.command()
@click.argument("id")
@series_option
def delete(**request: Any) -> None:
    """Delete an event, or one occurrence of a series.

    Example: enso calendar delete home:3f9a1c07be
    """
    _report(call("agenda.delete", **request), "event")


def offer() -> None:
    """Setup's question about a calendar. It asks again after a failure."""
    question = "Connect a calendar? You can later, with `enso calendar add`."
    while click.confirm(question, default=False):
        echo(ADDRESSES)
        url = click.prompt("Its address")
        user = click.prompt("User (none for an iCalendar address)", default="", show_default=False)
        password = click.prompt("App password", hide_input=True) if user else None
        name = click.prompt("A name for it", default="personal")
        try:
            added = call("agenda.add", name=name, url=url, user=user, password=password)
        except EnsoError as error:
            echo(str(error), err=True)
            question = "Try again?"
        else:
            echo(_connected(added))
            return


def _connected(account: dict[str, Any]) -> str:
    access = ", for reading only" if account["read_only"] else ""
    return f"The calendar {account['name']} is connected{access}. Try: enso calendar events"


def _report(result: dict[str, Any], key: str) -> None:
    for notice in result["notices"]:
        echo(notice, err=True)
    report(result[key], result["text"])
