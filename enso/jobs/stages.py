"""What a stage job needs from the task board, which sits above this package."""

from typing import Protocol


class Stages(Protocol): ...
