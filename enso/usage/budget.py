from enso.operations import Env


async def background_held(env: Env) -> str | None:
    """Why background work may not start a provider now, or None if it may."""
    return None
