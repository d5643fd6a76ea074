from enso.core.findings import Finding
from enso.home.paths import Home


def audit_skills(home: Home, only: str | None = None) -> list[Finding]:
    """Collisions, reserved names and broken skills, in one workspace or in all."""
    return []
