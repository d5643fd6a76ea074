"""Reading the history that other assistants export. Each format has a module of its own."""

from typing import Literal, get_args

Source = Literal["chatgpt", "claude", "claude-code", "openclaw"]
SOURCES: tuple[Source, ...] = get_args(Source)
