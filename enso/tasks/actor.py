from actors import Node, Supervisor
from enso.operations import Env


class Board:
    """The board's branch of the tree, and the `Stages` that stage jobs run through."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def branch(self) -> Node:
        return Supervisor("board")
