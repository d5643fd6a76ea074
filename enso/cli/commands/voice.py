import click

from enso.cli.kit import PATH, Group, echo, report
from enso.cli.outside import call_outside


@click.group(cls=Group)
def voice() -> None:
    """Turn voice notes into text on this machine.

    Example: enso voice install
    """


@voice.command()
@click.option("--model", help="tiny, base, small (the default), or a name on Hugging Face.")
@click.option("--from", "folder", type=PATH, help="A folder that has the model already.")
def install(model: str | None, folder: str | None) -> None:
    """Install Whisper, and use it for voice notes from now on.

    It downloads about 1 GB and keeps less. Whisper is in memory only while a note is transcribed.

    Example: enso voice install --model base
    """
    installed = call_outside(
        "upkeep.voice.install",
        lambda event: echo(f"{event['step']} ...", err=True),
        model=model,
        folder=folder,
    )
    lines = [f"Voice notes are now transcribed by the Whisper in {installed['path']}."]
    if installed["replaced"]:
        lines.append(f"Until now, agent.transcribe was: {installed['replaced']}")
    report(installed, "\n".join(lines))
