import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.bot_api import BotApi
from tests.support.harness import Enso
from tests.support.owner import Owner
from tests.support.slack_api import SlackApi

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def enso(tmp_path, monkeypatch):
    """A prepared home whose `claude` is the scripted provider."""
    for name in [name for name in os.environ if name.startswith("ENSO_")]:
        monkeypatch.delenv(name)
    made = Enso(tmp_path)
    made.prepare()
    monkeypatch.setenv("ENSO_HOME", str(made.home.root))
    monkeypatch.setenv("HOME", str(made.user_home))
    yield made
    made.close()


@pytest.fixture
def bot(enso):
    with BotApi() as api:
        enso.configure(**api.config())
        yield api


@pytest.fixture
def slack(enso):
    with SlackApi() as api:
        enso.configure(**api.config())
        yield api


@pytest.fixture
def owner(enso, bot):
    enso.configure(transports={"telegram": {"notify": "42"}})
    return Owner(enso, bot)
