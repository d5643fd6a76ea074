"""What the platforms' kinds of Markdown have in common."""

import re

from enso.markdown.blocks import Block

ZERO_WIDTH_SPACE = "\u200b"


def unfenced(text: str) -> str:
    """Break up three backticks, for a platform where they always open or close a code block."""
    return re.sub(r"``(?=`)", f"``{ZERO_WIDTH_SPACE}", text)


def quoted(block: Block, text: str) -> str:
    """Mark each line of `text` as a quote, if the block is one."""
    if not block.quoted:
        return text
    return "> " + text.replace("\n", "\n> ")
