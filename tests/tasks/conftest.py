import pytest

from tests.tasks.shop import Shop


@pytest.fixture
def shop(enso):
    return Shop(enso)
