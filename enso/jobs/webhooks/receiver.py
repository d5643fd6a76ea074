"""Deciding what becomes of a request: who sent it, and whether its event is queued."""

import hmac
import logging
import re
from collections import defaultdict, deque
from email.message import Message
from urllib.parse import parse_qs, unquote

import trio

from enso.core.redact import keep_secret
from enso.engine import Env
from enso.jobs import events
from enso.jobs.events import Delivery
from enso.jobs.files import read_job
from enso.jobs.model import Job
from enso.jobs.webhooks.http import Refusal, Request, Response
from enso.jobs.webhooks.operations import PATH
from enso.outbox.places import owners_place
from enso.store import StorageError

MAX_PER_MINUTE = 600
STORING_SECONDS = 8.0  # GitHub gives up after ten.
_KEY_HEADERS = ("idempotency-key", "x-github-delivery")
_LATER = {"Retry-After": "60"}
log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, env: Env) -> None:
        self._env = env
        self._arrivals: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MAX_PER_MINUTE))

    async def answer(self, request: Request) -> Response:
        """Returns only once the event is on disk. Any other ending is a `Refusal`."""
        if not request.path.startswith(PATH):
            raise Refusal(404, f"A webhook's path is {PATH}NAME.")
        if request.method != "POST":
            raise Refusal(405, "Send a POST.", {"Allow": "POST"})
        name = unquote(request.path.removeprefix(PATH).removesuffix("/"))
        try:
            body = await self._proven_body(name, request)
            self._count_arrival(name)
            return await self._store(_delivery(name, request.headers, body))
        except StorageError:
            raise Refusal(503, "Enso cannot use its database just now.", _LATER) from None

    async def _proven_body(self, name: str, request: Request) -> bytes:
        """A job that does not exist is refused as a wrong secret is, so names stay private."""
        unproven = Refusal(
            401,
            "Prove the secret with Authorization: Bearer or X-Hub-Signature-256.",
            {"WWW-Authenticate": "Bearer"},
        )
        secret = (await self._env.db.read(events.secrets)).get(name)
        if secret is None:
            raise unproven
        keep_secret(secret)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(token.strip(), secret):
            return await request.read_body()
        signature = request.headers.get("x-hub-signature-256")
        if signature is None:
            raise unproven
        body = await request.read_body()
        digest = hmac.digest(secret.encode(), body, "sha256").hex()
        if not _is_same(signature.lower(), f"sha256={digest}"):
            raise unproven
        return body

    def _count_arrival(self, name: str) -> None:
        """Only proven requests count, or a stranger could use up a job's rate."""
        arrivals = self._arrivals[name]
        instant = trio.current_time()
        if len(arrivals) == MAX_PER_MINUTE and instant - arrivals[0] < 60:
            raise Refusal(429, f"A job takes at most {MAX_PER_MINUTE} requests a minute.", _LATER)
        arrivals.append(instant)

    async def _store(self, delivery: Delivery) -> Response:
        """A job that is disabled or has a problem keeps its events until it can run again."""
        env = self._env
        job = read_job(env.home, env.config, delivery.job)
        if not job.directory.is_dir() or (isinstance(job, Job) and not job.header.events):
            raise Refusal(410, "This job no longer takes events.")
        notify = owners_place(env)
        if isinstance(job, Job) and job.header.notify:
            notify = job.header.notify
        if env.admission.is_sealed:  # An update that fails would restore an earlier database.
            raise Refusal(503, "Enso is being updated.", _LATER)
        with env.admission.working("webhook"), trio.move_on_after(STORING_SECONDS) as wait:
            receipt = await env.db.write(events.add, delivery, notify)
        if wait.cancelled_caught:
            raise Refusal(503, "The event could not be confirmed in time.", _LATER)
        if receipt is None:
            raise Refusal(429, "This job's queue is full.", _LATER)
        body: dict[str, object] = {"ok": True, "event": receipt.event}
        if receipt.duplicate:
            return Response(200, body | {"duplicate": True})
        log.info("Event %d for the job %s is queued", receipt.event, delivery.job)
        return Response(202, body | {"duplicate": False})


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _delivery(name: str, headers: dict[str, str], body: bytes) -> Delivery:
    content = Message()
    content["Content-Type"] = headers.get("content-type", "text/plain")
    text = _text_of(body, content.get_content_charset() or "utf-8")
    kind = headers.get("x-github-event", "")
    if not re.fullmatch(r"[\w.-]{1,80}", kind, re.ASCII):
        kind = ""
    is_form = content.get_content_type() == "application/x-www-form-urlencoded"
    if kind and is_form and text.startswith("payload="):  # GitHub's default wraps the JSON so.
        text = parse_qs(text, keep_blank_values=True)["payload"][0]
    keys = [headers[header] for header in _KEY_HEADERS if headers.get(header)]
    return Delivery(name, text, kind, keys)


def _text_of(body: bytes, charset: str) -> str:
    try:
        text = body.decode(charset)
        text.encode()  # Some charsets can spell half of a surrogate pair, which is not text.
    except (LookupError, ValueError):
        raise Refusal(415, "The body is not text in UTF-8, or in the charset it states.") from None
    return text.removeprefix("\ufeff")
