import apsw

from enso.transports.base import Incoming


def capture(
    db: apsw.Connection, turn_id: int, workspace: str, message: Incoming, reply: str
) -> None:
    """Remember an exchange, in the transaction that ends its turn. `reply` is empty on failure."""
