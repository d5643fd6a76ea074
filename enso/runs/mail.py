"""What jobs and beats need of mail, which lies above them."""

from attrs import evolve

from enso.engine import Caller, Env
from enso.operations import perform


async def listen_for_mail(env: Env, new_job: str | None = None) -> list[str]:
    """Have work that was just saved get the mail that comes from now on. Returns warnings."""
    as_enso = evolve(env, caller=Caller())
    warnings: list[str] = await perform("mail.listen", {"new_job": new_job}, as_enso)
    return warnings
