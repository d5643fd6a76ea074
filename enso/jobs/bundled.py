"""The jobs that ship with Enso."""

import json
import re
from contextlib import suppress
from pathlib import Path

from attrs import asdict

from enso.config.agents import OFFLINE
from enso.config.model import Config
from enso.home.bundles import BUNDLED, install_bundle
from enso.home.paths import Home

TEMPLATES = BUNDLED.with_name("bundled_jobs")


def install_bundled_jobs(home: Home, config: Config) -> None:
    """Write the bundled jobs with the default agent, once a valid config.json exists."""
    if config.defaults == OFFLINE:
        return
    files = {}
    for path in sorted(TEMPLATES.glob("*/*")):
        name = f"jobs/{path.relative_to(TEMPLATES)}"
        if path.name == "JOB.md":
            files[name] = _filled(path.read_text("utf-8"), home.root / name, config).encode()
        elif path.is_file():
            files[name] = path.read_bytes()
    install_bundle(home, files)


def _filled(template: str, installed: Path, config: Config) -> str:
    """An installed job keeps its agent, so a refresh brings new text and nothing else."""
    values = {key: json.dumps(value) for key, value in asdict(config.defaults).items()}
    with suppress(OSError, ValueError):
        header = installed.read_text("utf-8").partition("\n---")[0]
        values.update(re.findall(r"(?m)^(provider|model|effort): (.+)$", header))
    return re.sub(r'"?\{\{(provider|model|effort)\}\}"?', lambda found: values[found[1]], template)
