"""The jobs that ship with Enso."""

import json
import re

from attrs import asdict

from enso.config.agents import OFFLINE, Agent
from enso.config.model import Config
from enso.home.bundles import BUNDLED, install_bundle
from enso.home.paths import Home

TEMPLATES = BUNDLED.with_name("bundled_jobs")


def install_bundled_jobs(home: Home, config: Config) -> None:
    """Write the bundled jobs once a valid config.json exists. Unedited ones follow its agent."""
    if config.defaults == OFFLINE:
        return
    agent = config.agent.background or config.defaults
    files = {}
    for path in sorted(TEMPLATES.glob("*/*")):
        name = f"jobs/{path.relative_to(TEMPLATES)}"
        if path.name == "JOB.md":
            files[name] = _filled(path.read_text("utf-8"), agent).encode()
        elif path.is_file():
            files[name] = path.read_bytes()
    install_bundle(home, files)


def _filled(template: str, agent: Agent) -> str:
    values = {key: json.dumps(value) for key, value in asdict(agent).items()}
    return re.sub(r'"?\{\{(provider|model|effort)\}\}"?', lambda found: values[found[1]], template)
