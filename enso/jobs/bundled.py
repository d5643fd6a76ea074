from enso.config.model import Config
from enso.home.paths import Home


def install_bundled_jobs(home: Home, config: Config) -> None:
    """Write the bundled jobs with the default agent, once a valid config.json exists."""
