"""The certificate authorities that Enso trusts: certifi's, unless the environment names others."""

import os
import ssl
from functools import lru_cache

import certifi

from enso.core.errors import EnsoError


def tls_context() -> ssl.SSLContext:
    """The context for HTTPS. Raises EnsoError if SSL_CERT_FILE or SSL_CERT_DIR is unusable."""
    return _load(*_source())


def trust_hint() -> str:
    """What to check when a server's certificate is not trusted."""
    variable, path = _source()
    if variable == "SSL_CERT_FILE":
        return f"Only the authorities in SSL_CERT_FILE ({path}) are trusted."
    if variable == "SSL_CERT_DIR":
        return (
            f"Only the authorities in SSL_CERT_DIR ({path}) are trusted, "
            "and only once `openssl rehash` has indexed them."
        )
    return "If your network has its own certificate authority, name its file in SSL_CERT_FILE."


def _source() -> tuple[str, str]:
    """The variable that names the authorities, if one does, and their path."""
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        if os.environ.get(variable):
            return variable, os.environ[variable]
    return "", certifi.where()


@lru_cache(maxsize=1)
def _load(variable: str, path: str) -> ssl.SSLContext:
    """Load the authorities, once. A failure is not cached, so a repaired file is noticed."""
    if variable == "SSL_CERT_DIR":
        return _load_directories(path)
    if variable == "SSL_CERT_FILE":
        return _load_file(path)
    return ssl.create_default_context(cafile=path)


def _load_file(path: str) -> ssl.SSLContext:
    if os.path.isfile(path):  # Reading a pipe would block.
        try:
            return ssl.create_default_context(cafile=path)
        except ssl.SSLError:
            problem = "is not a list of PEM certificates"
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
    elif os.path.exists(path):
        problem = "is not a file"
    else:
        problem = "does not exist"
    raise EnsoError(
        f"SSL_CERT_FILE names {path}, which {problem}.",
        hint="Give the full path of a file of PEM certificates, or unset it.",
    )


def _load_directories(paths: str) -> ssl.SSLContext:
    # OpenSSL takes a list, and would accept a missing directory and then trust nobody.
    if not any(os.path.isdir(path) for path in paths.split(os.pathsep)):
        raise EnsoError(
            f"SSL_CERT_DIR names {paths}, which is not a directory.",
            hint="Give the full path of a directory of certificates, or unset it.",
        )
    return ssl.create_default_context(capath=paths)
