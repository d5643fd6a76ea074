from actors import Node, Supervisor
from enso.operations import Env


def branch(env: Env) -> Node:
    return Supervisor("heartbeat")
