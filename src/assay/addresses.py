"""Base URLs, and the proxy through which each is reached."""

import base64
import os
import re
import sys
from urllib.parse import SplitResult, unquote, urlsplit

from assay.errors import UsageError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def parse_url(url: str) -> SplitResult:
    if (address := _parsed(url)) and address.scheme in ("http", "https"):
        return address
    shown = re.sub(r"[^/]*@|\?.*", "", url)
    raise UsageError(f"{shown!r} is not a base URL. Write it in full, such as http://localhost:8080/v1.")


def is_loopback(address: SplitResult) -> bool:
    return re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", address.hostname or "") is not None


def port_of(address: SplitResult) -> int:
    return address.port or _PORTS[address.scheme]


def authority(address: SplitResult, with_port: bool = False) -> str:
    """The host as it goes on the wire, and its port unless that is the scheme's own."""
    host = address.hostname or ""
    if not host.isascii():
        host = host.encode("idna").decode()
    if ":" in host:
        host = f"[{host}]"
    return f"{host}:{port_of(address)}" if with_port or port_of(address) != _PORTS[address.scheme] else host


def basic_credentials(address: SplitResult) -> str:
    """The header value for a user and a password that are written in the URL, or nothing."""
    if not (address.username or address.password):
        return ""
    pair = f"{unquote(address.username or '')}:{unquote(address.password or '')}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def proxy_for(address: SplitResult) -> SplitResult | None:
    """The proxy that the usual variables, or the settings of macOS, name for this address. Others are not examined."""
    if is_loopback(address):
        return None
    if sys.platform != "darwin" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    kind = address.scheme if address.scheme in proxies else "all"
    if kind not in proxies or proxy_bypass(authority(address, with_port=True)):
        return None
    url = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    if proxy := _parsed(url):
        return proxy
    # The value may hold the proxy's password.
    raise UsageError(f"The proxy in {kind.upper()}_PROXY cannot be used. Write it as http://HOST:PORT.")


def _parsed(url: str) -> SplitResult | None:
    try:
        address = urlsplit(url.strip())
        if address.scheme in _PORTS and address.port != 0 and re.fullmatch(r"[\w.:%-]+", address.hostname or ""):
            authority(address)  # Raises for a name that has no ASCII form.
            return address
    except ValueError:
        pass
    return None
