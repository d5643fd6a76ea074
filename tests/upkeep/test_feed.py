import json
import shutil
import ssl
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.install.model import Artifact, precedence
from enso.operations import perform
from enso.update import feed
from enso.wiring import open_env
from tests.support.loopback import Loopback

WHEEL = {"file": "enso.whl", "sha256": sha256(b"wheel"), "size": 5}
MANIFEST = {
    "format": 1,
    "version": "99.0",
    "requires_python": ">=3.11",
    "wheel": WHEEL,
    "requirements": {"base": WHEEL},
}
numbers = st.tuples(*[st.integers(0, 120)] * 3)


@given(numbers, numbers)
def test_versions_are_ordered_as_numbers(a, b):
    assert (precedence("%d.%d.%d" % a) < precedence("%d.%d.%d" % b)) == (a < b)  # noqa: UP031


class Site(Loopback):
    def handle(self, request, body):
        if request.path == "/moved/manifest.json":
            return request.reply(302, b"", headers={"location": f"{self.url}/manifest.json"})
        files = {"/enso/manifest.json": MANIFEST, "/enso/enso.whl": b"wheel"}
        return request.reply(200 if request.path in files else 404, files.get(request.path, b""))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_an_https_feed_must_be_trusted_and_stay_https(tmp_path, monkeypatch):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=feed -addext".split()  # noqa: SIM905
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make, *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Site() as site:
        site._server.socket = tls.wrap_socket(site._server.socket, server_side=True)
        base = site.url.replace("http://", "https://me:long-password@")
        with pytest.raises(EnsoError, match="CERTIFICATE_VERIFY_FAILED") as refusal:
            await feed.read_manifest(feed.locate(f"{base}/enso"))
        assert "long-password" not in str(refusal.value)
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        manifest = await feed.read_manifest(source := feed.locate(f"{base}/enso/"))
        assert (await feed.download(source, manifest.wheel, tmp_path)).read_bytes() == b"wheel"
        with pytest.raises(EnsoError, match="does not match"):
            await feed.download(source, Artifact("enso.whl", sha256(b"other"), 5), tmp_path)
        for path, why in (("moved", "not HTTPS"), ("nothing", "HTTP 404")):
            with pytest.raises(EnsoError, match=why):
                await feed.read_manifest(feed.locate(f"{base}/{path}"))
        with pytest.raises(EnsoError, match="not http://"):
            feed.locate(site.url)


@pytest.mark.parametrize(
    "change, why",
    [
        ({"wheel": WHEEL | {"file": "../enso.whl"}}, "not a plain file name"),
        ({"version": "../1"}, "not a release version"),
        ({"format": 2}, "format"),
    ],
)
async def test_a_bad_manifest_is_refused_by_name(tmp_path, change, why):
    (tmp_path / "manifest.json").write_text(json.dumps(MANIFEST | change))
    with pytest.raises(EnsoError, match=why):
        await feed.read_manifest(feed.locate(str(tmp_path)))


async def test_each_release_is_announced_once_and_no_feed_is_assumed(enso, tmp_path):
    async with enso.offline():
        assert (await enso.call("upkeep.updates.announce"))["latest"] is None
        for version in ("99.0", "99.0", "99.1", "0.0.1"):
            text = json.dumps(MANIFEST | {"version": version}, indent=1)
            (tmp_path / "manifest.json").write_text(text, "utf-8-sig", newline="\r\n")
            await enso.call("upkeep.updates.announce", feed=f"file://{tmp_path}")
    said = [text.split()[1] for (text,) in enso.sql("SELECT text FROM _enso_outbox")]
    assert said == ["99.0", "99.1"]
    with pytest.raises(EnsoError, match="not a managed install"):
        await perform("upkeep.updates.apply", {}, open_env(enso.home, "command"))
