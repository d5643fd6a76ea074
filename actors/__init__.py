"""Supervised actors for Trio.

An `Actor` owns its state and handles one message at a time. Others hold only its `Ref`. A tree
of `Child`, `Task`, `Keyed` and `Supervisor` nodes starts in order, restarts what crashes and
stops in reverse; `running` runs one for the length of a block.
"""

from actors._actor import Actor, Context
from actors._keyed import Keyed
from actors._ref import ActorError, Ref, Reply
from actors._restart import GaveUp, Policy
from actors._tree import Child, Node, Snapshot, Supervisor, Task, running, supervised

__all__ = [
    "Actor",
    "ActorError",
    "Child",
    "Context",
    "GaveUp",
    "Keyed",
    "Node",
    "Policy",
    "Ref",
    "Reply",
    "Snapshot",
    "Supervisor",
    "Task",
    "running",
    "supervised",
]
