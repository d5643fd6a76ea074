"""Connecting calendars, where their secrets go, and the day's events while a server is away."""

import json
import subprocess
import sys

import pytest
import trustme

from enso.agenda import cache
from enso.agenda.audit import audit
from enso.agenda.text import DATA_NOTICE
from enso.core.errors import EnsoError
from tests.support.calendars import PASSWORD, USER, Server, ics, radicale_with_tls, vevent
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock
from tests.web.conftest import viewer

__all__ = ["viewer"]

SECRET = "/private-0123456789abcdef/basic.ics"
DENTIST = vevent("Dentist", "DTSTART:20300312T080000Z", "DURATION:PT45M", "LOCATION:*Main* St")
LINE = "- 09:00–09:45 “Dentist” at “*Main* St”"


def serving(*events):
    return 200, ics(*events).encode(), "text/calendar"


def moved_to(url):
    return 302, b"", "text/plain", {"location": url}


def listing(href, properties):
    response = f"<href>{href}</href><propstat><prop>{properties}</prop></propstat>"
    spaces = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'
    return 207, f"<multistatus {spaces}><response>{response}</response></multistatus>".encode()


@pytest.mark.parametrize(
    "path",
    ["", *(pytest.param(x, marks=pytest.mark.real) for x in ("/me/private/", "/nothing/here"))],
)
async def test_an_account_is_found_from_any_address_of_its_server(
    enso, phone, connect, events, path
):
    phone.put("a", DENTIST)
    async with enso.offline():
        await connect(url=phone.url + path)
        (event,) = await events()
        assert (event["start"], event["calendar"]) == ("2030-03-12T09:00:00+01:00", "home/Private")
        assert PASSWORD not in json.dumps(await enso.call("agenda.list"))
        await enso.call("agenda.remove", name="home")
        with pytest.raises(EnsoError, match="No calendar is connected"):
            await events()
    assert list(enso.home.root.glob("*/calendar/*")) == []


@pytest.mark.real
async def test_what_cannot_work_is_explained_and_not_saved(enso, connect):
    problems = {
        "refused the sign-in": {"password": "my-usual-password"},
        "address is not valid": {"url": "http://127.0.0.1:port"},
        "neither HTTPS nor": {"url": "ftp://127.0.0.1"},
        "cannot name a calendar": {"name": "../home"},
    }
    async with enso.offline():
        for problem, changes in problems.items():
            with pytest.raises(EnsoError, match=problem):
                await connect(**changes)
        assert await enso.call("agenda.list") == []


def test_a_provider_with_only_oauth_is_named_before_any_request():
    from enso.agenda.discovery import as_given

    with pytest.raises(EnsoError, match="only with OAuth.*enso mcp add"):
        as_given("https://apidata.googleusercontent.com/caldav/v2", USER, PASSWORD)
    given = as_given("webcal://me:p%40ss@calendar.google.com/a.ics", "", "")
    assert (given.url, given.password) == ("https://calendar.google.com/a.ics", "p@ss")


@pytest.mark.parametrize("way", ["redirect", "principal", "calendar"])
async def test_the_password_follows_no_pointer_to_another_origin(enso, radicale, site, way):
    principal = f"<current-user-principal><href>{radicale.url}/</href></current-user-principal>"
    site.routes["/"] = {
        "redirect": moved_to(radicale.url),
        "principal": listing("/", principal),
        "calendar": listing(f"{radicale.url}/me/", "<resourcetype><c:calendar/></resourcetype>"),
    }[way]
    async with enso.offline():
        with pytest.raises(EnsoError, match=f"points to {radicale.url},"):
            await enso.call("agenda.add", name="a", url=site.url, user=USER, password=PASSWORD)
    assert not any("authorization" in headers for _, _, headers in radicale.requests)


async def test_a_feed_is_only_read_and_its_address_is_never_shown(enso, site, events):
    site.routes[SECRET] = serving(DENTIST)
    async with enso.offline():
        shown = [await enso.call("agenda.add", name="work", url=site.url + SECRET)]
        (event,) = await events()
        with pytest.raises(EnsoError, match="can only read"):
            await enso.call("agenda.delete", id=event["id"])
        site.routes[SECRET] = (200, b"<html>Sign in</html>")
        with pytest.raises(EnsoError, match="are missing.*did not answer with a calendar") as error:
            await events("2040-01-01", "2040-01-01")
        shown += [event, error.value, await enso.call("today.show"), await enso.call("agenda.list")]
        shown += await audit(enso.home, enso.env.config.zone)
    assert "0123456789" not in str(shown) + (enso.home.cache / "calendar/work.json").read_text()
    assert shown[-1].level == "error"


async def test_a_feed_may_move_but_its_password_stays_behind(enso, site, events):
    with Server() as other:
        site.routes[SECRET] = moved_to(f"{other.url}/new.ics")
        other.routes["/new.ics"] = serving(DENTIST)
        async with enso.offline():
            url = site.url.replace("//", f"//{USER}:{PASSWORD}@") + SECRET
            await enso.call("agenda.add", name="work", url=url)
            assert len(await events()) == 1
    assert all("authorization" in headers for _, _, headers in site.requests)
    assert not any("authorization" in headers for _, _, headers in other.requests)


async def test_today_shows_the_day_and_says_when_it_is_stale(enso, radicale, phone, connect):
    clock = WallClock("2030-03-12T06:00Z")
    async with clock.running(enso):
        await connect()
        phone.put("a", DENTIST)
        phone.put("b", vevent("Birthday", "DTSTART;VALUE=DATE:20300312"))
        phone.put("c", vevent("Tomorrow", "DTSTART:20300312T230000Z"))
        text = (await enso.call("today.show"))["text"]
        assert f"Calendar\n- All day “Birthday”\n{LINE}\n\n" in text
        assert "stale" not in text and DATA_NOTICE not in text
        assert DATA_NOTICE in (await enso.call("today.show", caller={"ENSO_JOB": "a"}))["text"]
        radicale.routes["/me/"] = (401, b"")
        in_chat = await enso.ask("/today")
        assert "“Dentist” at “`*Main* St`”" in in_chat
        assert "is stale: it was last read at 07:00. 127.0.0.1 refused the sign-in." in in_chat
        (finding,) = await audit(enso.home, enso.env.config.zone)
        assert finding.level == "error" and "app password" in finding.fix
        with pytest.raises(EnsoError, match="are missing"):
            await enso.call("agenda.free", first="2031-01-01")


@pytest.mark.real
async def test_a_silent_server_holds_up_neither_chat_nor_today(enso, radicale, phone, connect):
    phone.put("a", DENTIST)
    clock = WallClock("2030-03-12T06:00Z")
    async with clock.running(enso):
        await connect()
        radicale.is_silent = True
        clock.set("2030-03-12T06:30Z")
        assert await enso.ask("SAY: hi") == "hi"
        in_chat = await enso.ask("/today")
    assert "Dentist" in in_chat and "is stale" in in_chat


@pytest.mark.real
async def test_the_service_keeps_the_coming_weeks_fresh(enso, phone, connect):
    clock = WallClock("2030-03-12T06:00Z")
    async with clock.running(enso):
        await connect()
        phone.put("a", DENTIST)
        clock.set("2030-03-12T06:30Z")
        await eventually(lambda: cache.load(enso.home, "home").agenda.events)


@pytest.mark.real
async def test_the_viewer_shows_what_was_last_read(enso, connect, viewer):
    async with enso.offline():
        await connect()
        await enso.call("agenda.create", title="<b>Fair</b>", start="today")
    async with viewer() as get:
        page = (await get("/")).text
    assert "&lt;b&gt;Fair" in page and "All day" in page


@pytest.mark.real
def test_the_commands_work_with_a_server_whose_certificate_is_trusted(enso, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with radicale_with_tls(tmp_path / "radicale", authority) as phone:
        add = ["calendar", "add", "home", "--url", phone.url, "--user", USER, "--password", "-"]
        assert "is not trusted" in enso.cli(*add, input=PASSWORD, code=1).stderr
        enso.environ["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
        enso.serve()
        enso.cli(*add, input=f"{PASSWORD}\n")
        made = enso.json("calendar", "create", "Tee für zwei", "--start", "2030-03-12T10:00")
        enso.cli("calendar", "update", made["id"], "--start", "2030-03-12T11:00")
        day = ["--from", "2030-03-12", "--to", "2030-03-12"]
        (event,) = enso.json("calendar", "events", *day)
        assert (event["title"], event["end"]) == ("Tee für zwei", "2030-03-12T12:00:00+00:00")
        assert enso.cli("calendar", "free", *day).stdout.splitlines() == [
            "Tue 12 Mar 2030 09:00–11:00",
            "Tue 12 Mar 2030 12:00–17:00",
        ]
        enso.cli("calendar", "delete", made["id"])
        assert "VEVENT" not in phone.everything()
    findings = json.loads(enso.cli("doctor", "--json", code=1).stdout)["findings"]
    assert any("home cannot be read" in each["message"] for each in findings)


@pytest.mark.real
def test_setups_offer_asks_again_after_a_wrong_password(enso, phone):
    answers = ["y", phone.url, USER, "wrong", "", "y", phone.url, USER, PASSWORD, ""]
    done = subprocess.run(
        [sys.executable, "-c", "from enso.cli.commands.calendar import offer; offer()"],
        input="\n".join(answers) + "\n",
        env=enso.environ,
        text=True,
        capture_output=True,
        start_new_session=True,  # Without a terminal, it reads the password from stdin.
    )
    assert "refused the sign-in" in done.stderr
    assert [each["name"] for each in enso.json("calendar", "list")] == ["personal"]


@pytest.mark.real
def test_a_home_without_calendars_loads_none_of_their_libraries(enso):
    enso.command.insert(1, "-Ximporttime")
    loaded = enso.cli("chat", "/today").stderr
    assert "enso.agenda.model" in loaded
    assert "icalendar" not in loaded and "enso.agenda.caldav" not in loaded
