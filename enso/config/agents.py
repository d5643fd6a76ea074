"""Agent triples. What a provider makes of one is in `enso.providers`."""

from attrs import field, frozen

LADDER = ("low", "medium", "high", "xhigh", "max", "ultra")
DEFAULT_MODEL = "default"  # Leaves the choice to the CLI.


def _trimmed(text: str) -> str:
    return text.strip()


def _folded(text: str) -> str:
    return text.strip().lower()


@frozen
class Agent:
    provider: str = field(converter=_folded)
    model: str = field(converter=_trimmed)
    effort: str = field(converter=_trimmed)

    def __str__(self) -> str:
        return f"{self.provider} {self.model} {self.effort}"

    @property
    def label(self) -> str:
        """The agent as chat shows it, with a model id short enough for a phone."""
        name = self.model.rpartition("/")[2]
        if len(name) > 24:
            name = f"{name[:15]}…{name[-8:]}"
        return f"{self.provider} · {name} · {self.effort}"


OFFLINE = Agent("offline", "none", "none")
