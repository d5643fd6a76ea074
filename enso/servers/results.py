"""A server's result, in the two kinds of block that every CLI takes: text and pictures."""

import base64
import json
import mimetypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

from enso.servers.model import Json

MAX_TEXT = 60_000  # Characters in one result.
MAX_PICTURE = 4_000_000  # Characters of base64. A model refuses a larger one, and its session too.
MAX_FILES = 20
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def translate(result: Json, workspace: Path) -> Json:
    """Files and pictures are saved in the workspace, as is a text that is too long. This blocks."""
    texts = []
    pictures = []
    files = 0
    for block in result.get("content", ()):
        part = block.get("resource", block)
        data = part.get("data") or part.get("blob")
        if not data:
            texts.append(part["text"] if "text" in part else json.dumps(part, ensure_ascii=False))
            continue
        files += 1
        if files > MAX_FILES:
            continue
        kind = part.get("mimeType", "")
        texts.append(_keep(workspace, _file_name(part.get("uri", ""), kind), _decoded(data)))
        if kind in _PICTURES and len(data) <= MAX_PICTURE:
            pictures.append({"type": "image", "data": data, "mimeType": kind})
    if files > MAX_FILES:
        texts.append(f"Only the first {MAX_FILES} of its {files} files were kept.")
    structured = result.get("structuredContent")
    if not texts and structured is not None:
        texts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(_within_limit("\n".join(texts), workspace))
    translated = {"content": [{"type": "text", "text": text}, *pictures]}
    return translated | {"isError": bool(result.get("isError")), "structuredContent": structured}


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return data.encode()


def _within_limit(text: str, workspace: Path) -> Iterator[str]:
    yield text[:MAX_TEXT]
    if len(text) > MAX_TEXT:
        yield f"[That was the first {MAX_TEXT:,} of {len(text):,} characters.]"
        yield _keep(workspace, "result.txt", text.encode())


def _file_name(uri: str, kind: str) -> str:
    name = re.sub(r"[^\w.-]", "_", uri.rpartition("/")[2], flags=re.ASCII)[-80:] or "file"
    return name if "." in name else name + (mimetypes.guess_extension(kind) or "")


def _keep(workspace: Path, name: str, data: bytes) -> str:
    """Save a file and say where. No link is followed, since an agent may have made it."""
    uploads = workspace / "uploads"
    name = f"{os.urandom(4).hex()}-{name}"
    try:
        uploads.mkdir(exist_ok=True)
        folder = os.open(uploads, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        finally:
            os.close(folder)
        with open(created, "wb") as file:
            file.write(data)
    except OSError as error:  # The tool has run, so the rest of its result must still arrive.
        return f"A file could not be saved in {uploads}: {error.strerror}."
    return f"Saved as {uploads / name}"
