"""Giving a file the suffix of what it really is.

Agents and transcribers choose how to open a file by its suffix. The platforms convert pictures and
recordings without renaming them, and give some files no name at all.
"""

import mimetypes
import re
from pathlib import Path

HEAD_BYTES = 16
# How each format begins, and the suffixes that are right for it. The first suffix is the usual one.
_FORMATS = {
    rb"\xff\xd8\xff": (".jpg", ".jpeg"),
    rb"\x89PNG\r\n": (".png",),
    rb"GIF8[79]a": (".gif",),
    rb"RIFF....WEBP": (".webp",),
    rb"RIFF....WAVE": (".wav",),
    rb"%PDF-": (".pdf",),
    rb"OggS\x00": (".ogg", ".oga", ".opus"),
    rb"fLaC": (".flac",),
    rb"ID3[\x02-\x04]|\xff[\xfb\xf3\xf2]": (".mp3", ".flac"),  # FLAC may open with the same tag.
    rb"\x1a\x45\xdf\xa3": (".webm", ".mkv"),
    rb"....ftyp(avif|avis)": (".avif",),
    rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)": (".heic", ".heif", ".avif"),
    rb"....ftypM4A ": (".m4a", ".mp4"),
    rb"....ftypqt  ": (".mov", ".mp4"),
    rb"....ftyp": (".mp4", ".m4a", ".mov"),
}
_MEDIA_SUFFIXES = {suffix for suffixes in _FORMATS.values() for suffix in suffixes}
# These say too little to rename a file such as `Makefile`.
_VAGUE_TYPES = ("application/octet-stream", "text/plain")


def with_declared_suffix(name: str, mime_type: str) -> str:
    """A name that has no suffix gets the one for the type that the platform declares."""
    if Path(name).suffix or mime_type in _VAGUE_TYPES:
        return name
    return name + (mimetypes.guess_extension(mime_type) or "")


def true_name(path: Path) -> str:
    """The file's name, corrected if it lacks a suffix or has that of another media format.

    Any other suffix is kept, because many formats are built on these: an `.ai` file is a PDF.
    """
    suffix = path.suffix.lower()
    if suffix and suffix not in _MEDIA_SUFFIXES:
        return path.name
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    for signature, suffixes in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            if suffix in suffixes:
                break
            return path.stem + suffixes[0]
    return path.name
