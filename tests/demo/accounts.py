"""The sample home's calendar, mail and outside tools. Their servers are stand-ins on loopback."""

from datetime import timedelta

from attrs import evolve

from enso.core.place import Place
from enso.core.times import now
from enso.mail import sending
from enso.mail.composing import Writing, compose
from enso.mail.model import Account, accounts
from tests.support.bot_api import OWNER
from tests.support.calendars import ics, vevent
from tests.support.servers import POST_OFFICE


async def connect(stage):
    await _calendar(stage)
    await _mail(stage)
    await stage.call("servers.add", name="post", command=POST_OFFICE, allow_editable=True)


async def _calendar(stage):
    today = now()
    events = []
    for day in (today, today + timedelta(days=1)):  # The demo may be open at midnight.
        on = f"{day:%Y%m%d}"
        events += [
            vevent("Seed swap", f"DTSTART;VALUE=DATE:{on}", uid=f"swap{on}"),
            vevent("Dentist", f"DTSTART:{on}T093000Z", "DURATION:PT45M", uid=f"dentist{on}"),
            vevent("Choir", f"DTSTART:{on}T190000Z", "DURATION:PT2H", uid=f"choir{on}"),
        ]
    stage.site.routes["/home.ics"] = (200, ics(*events).encode())
    await stage.call("agenda.add", name="home", url=f"{stage.site.url}/home.ics")


async def _mail(stage):
    """A mail that an unattended job wrote, and that waits for the owner's tap."""
    address = "me@example.org"
    server = stage.site.url.removeprefix("http://")  # Nothing in the demo signs in.
    account = Account(address, f"imaps://{server}", f"smtps://{server}", address, "demo-password")
    accounts(stage.enso.home).save(address, account)
    writing = Writing("Would the 9th suit you?", to=["heating@example.com"], subject="Boiler visit")
    letter = evolve(compose(account, writing, None), draft="m1")
    place = Place("telegram", str(OWNER))
    await stage.enso.env.db.write(sending.offer, letter, place, "job:inbox-triage")
