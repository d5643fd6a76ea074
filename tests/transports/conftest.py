import pytest

from tests.support.bot_api import BotApi
from tests.support.slack_api import SlackApi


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
