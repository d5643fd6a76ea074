import pytest

from enso.core.documents import structure
from enso.mail.model import Account, accounts
from tests.support.mail_server import Dovecot


@pytest.fixture(scope="session")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture
def connect(enso):
    def connect(server):
        inbox = server.new_account()
        account = structure(inbox.settings | {"user": inbox.address}, Account, "The account")
        accounts(enso.home).save(inbox.address, account)
        return inbox

    return connect


@pytest.fixture
def inbox(dovecot, connect):
    """An empty account that Enso is connected to."""
    return connect(dovecot)
