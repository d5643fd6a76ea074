from actors import Node, Supervisor
from enso.jobs.stages import Stages
from enso.operations import Env


def branch(env: Env, stages: Stages) -> Node:
    return Supervisor("scheduler")
