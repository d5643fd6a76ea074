"""What a test needs to send events to a job's webhook."""

import hashlib
import hmac
import socket


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def signed(secret, body):
    """The header by which GitHub proves that it knows the secret."""
    digest = hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}"}
