"""The official catalog of optional skills, read at one commit. Nothing fetched is ever run."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import attrs
from attrs import frozen

from enso.core.documents import parse_json, structure, to_json
from enso.core.errors import MAX_INPUT, EnsoError, Invalid, check_size
from enso.core.files import decode, sha256, write_atomic
from enso.core.times import now
from enso.home.paths import Home
from enso.network.download import download, is_loopback
from enso.skills.model import RECEIPT, Catalog, Offer, Receipt
from enso.skills.scopes import find_skills, read_skill

REPOSITORY = "geekforbrains/enso-skills"
MAX_SKILL = 10 * 1024 * 1024
FETCH_SECONDS = 30


@frozen
class Pinned:
    commit: str
    files_url: str
    offers: dict[str, Offer]


async def pin(stand_in: str | None = None) -> Pinned:
    """Fetch the catalog at its newest commit. A stand-in URL replaces both of GitHub's hosts."""
    if stand_in and not is_loopback(stand_in):
        raise EnsoError("ENSO_SKILLS_URL may name only this machine: there is one catalog.")
    api = (stand_in or "https://api.github.com").rstrip("/")
    raw = (stand_in or "https://raw.githubusercontent.com").rstrip("/")
    accept = {"Accept": "application/vnd.github.sha"}
    head = await download(f"{api}/repos/{REPOSITORY}/commits/HEAD", 1000, FETCH_SECONDS, accept)
    if not re.fullmatch(rb"[0-9a-f]{40}", head := head.strip()):
        raise EnsoError(f"{api} did not name a commit of {REPOSITORY}.")
    files_url = f"{raw}/{REPOSITORY}/{head.decode()}"
    catalog = _parse(await download(f"{files_url}/catalog.json", MAX_INPUT, FETCH_SECONDS))
    return Pinned(head.decode(), files_url, {offer.name: offer for offer in catalog.skills})


async def install(home: Home, pinned: Pinned, name: str) -> list[Receipt]:
    """Install a skill after whatever it requires. All are fetched and checked before any lands."""
    offers = list(_needed(home, pinned, name, set()))
    _check_free(home, offers)
    home.cache.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=home.cache, prefix="skill-") as staging:
        receipts = [await _fetch(home, pinned, each, Path(staging, each.name)) for each in offers]
        _check_free(home, offers)
        home.skills.mkdir(exist_ok=True)
        for offer in offers:
            Path(staging, offer.name).rename(home.skills / offer.name)
    return receipts


def _parse(data: bytes) -> Catalog:
    """Read the catalog. Unknown keys are passed over, so that a later catalog can add some."""

    def known(value: object, cls: type) -> object:
        if not isinstance(value, dict):
            return value
        return {key: value[key] for key in attrs.fields_dict(cls) if key in value}

    what = "The skill catalog"
    document = known(parse_json(decode(data, what), what), Catalog)
    if isinstance(document, dict) and isinstance(document.get("skills"), list):
        document["skills"] = [known(offer, Offer) for offer in document["skills"]]
    return structure(document, Catalog, what)


def _needed(home: Home, pinned: Pinned, name: str, seen: set[str]) -> Iterable[Offer]:
    if name not in pinned.offers:
        raise EnsoError(
            f"The catalog has no skill named {name[:80]}{', which is required' if seen else ''}.",
            hint="See what it has: enso skill list --available",
        )
    seen.add(name)
    for required in pinned.offers[name].requires:
        if required not in seen and not (home.skills / required).is_dir():
            yield from _needed(home, pinned, required, seen)
    yield pinned.offers[name]


def _check_free(home: Home, offers: list[Offer]) -> None:
    taken = {name: skill.path for skill in find_skills(home, user=False) for name in skill.names}
    for offer in offers:
        if os.path.lexists(path := taken.get(offer.name, home.skills / offer.name)):
            raise EnsoError(
                f"A skill named {offer.name} is already installed, at {path}.",
                hint="To replace it, move that directory away first.",
            )


async def _fetch(home: Home, pinned: Pinned, offer: Offer, folder: Path) -> Receipt:
    hashes = {}
    size = 0
    for path in offer.files:
        url = f"{pinned.files_url}/{offer.name}/{quote(path)}"
        content = await download(url, MAX_SKILL, FETCH_SECONDS)
        check_size(f"The skill {offer.name}", size := size + len(content), MAX_SKILL)
        write_atomic(folder / path, content, 0o755 if content.startswith(b"#!") else 0o644)
        hashes[path] = sha256(content)
    skill = read_skill(home, folder, "enso")
    if skill.problems or skill.names != {offer.name}:
        raise Invalid(f"The catalog's {offer.name}", skill.problems or skill.warnings)
    receipt = Receipt(offer.name, REPOSITORY, pinned.commit, now(), hashes)
    write_atomic(folder / RECEIPT, to_json(receipt) + "\n")
    return receipt
