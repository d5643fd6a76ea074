"""The providers Enso can drive."""

from enso.providers.agy import Antigravity
from enso.providers.base import Provider
from enso.providers.claude import Claude
from enso.providers.codex import Codex
from enso.providers.grok import Grok
from enso.providers.offline import Offline
from enso.providers.opencode import OpenCode

CATALOG: dict[str, Provider] = {
    provider.name: provider
    for provider in (Claude(), Codex(), Grok(), Antigravity(), OpenCode(), Offline())
}
