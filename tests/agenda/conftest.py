import pytest

from tests.support.calendars import PASSWORD, USER, Phone, Radicale, Server
from tests.undo.conftest import agent, undo

__all__ = ["agent", "undo"]


@pytest.fixture
def radicale(tmp_path):
    with Radicale(tmp_path / "radicale") as server:
        yield server


@pytest.fixture
def phone(radicale):
    return Phone(radicale.url)


@pytest.fixture
def site():
    with Server() as server:
        yield server


@pytest.fixture
def connect(enso, phone):
    enso.configure(timezone="Europe/Berlin")

    async def call(**changes):
        account = {"name": "home", "url": phone.url, "user": USER, "password": PASSWORD}
        return await enso.call("agenda.add", **account | changes)

    return call


@pytest.fixture
def events(enso):
    async def call(first="2030-03-01", last="2030-04-30"):
        return (await enso.call("agenda.events", first=first, last=last))["rows"]

    return call
