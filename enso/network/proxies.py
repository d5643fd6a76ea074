"""Which proxy, if any, the environment names for an address."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import unquote

from attrs import field, frozen

PROXY_VARIABLES = ("https_proxy", "http_proxy", "all_proxy", "no_proxy")


@frozen
class ProxySetting:
    """A proxy's address as it was written, and the variable that holds it."""

    variable: str
    address: str = field(repr=False)  # It may hold a password.


@frozen
class ProxyRules:
    """The proxy for HTTPS connections, and the entries of NO_PROXY that are exempt from it."""

    proxy: ProxySetting | None
    exempt: list[str]

    @classmethod
    def from_environment(cls) -> "ProxyRules":
        """HTTPS_PROXY goes before ALL_PROXY, and a lower-case name before an upper-case one."""
        from urllib.request import getproxies  # Slow to import, and few commands connect.

        addresses = getproxies()
        exempt = addresses.get("no", "").replace(",", " ").lower().split()
        for scheme in ("https", "all"):
            address = addresses.get(scheme, "")
            if address.strip():
                return cls(ProxySetting(_variable_of(scheme, address), address.strip()), exempt)
        return cls(None, exempt)

    def proxy_for(self, host: str, port: int) -> ProxySetting | None:
        if any(_covers(entry, host, port) for entry in self.exempt):
            return None
        return self.proxy


def secrets_in(address: str) -> list[str]:
    """The texts that would give away the password in a proxy's address, even a malformed one."""
    credentials = address.split("://", 1)[-1].rpartition("@")[0]
    password = credentials.partition(":")[2]
    if not password:
        return []
    # A password that is too short to be hidden alone is still hidden within its address.
    return [address, credentials, password, unquote(password)]


def _variable_of(scheme: str, address: str) -> str:
    for name, value in os.environ.items():
        if name.lower() == f"{scheme}_proxy" and value == address:
            return name
    return "the system's network settings"  # macOS is asked when no variable is set.


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY names this host, a domain above it, or its network."""
    if entry == "*":
        return True
    name = entry.split("://")[-1].rstrip("/")
    is_bare_ipv6 = name.count(":") > 1 and not name.startswith("[")
    if not is_bare_ipv6:
        name = name.removesuffix(f":{port}").strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
    domain = name.strip("*.")
    return f".{host.rstrip('.')}".endswith(f".{domain}")
