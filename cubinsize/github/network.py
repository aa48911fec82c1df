"""An HTTP transport that uses the job's proxy and the system's certificates.

httpx's own environment handling raises on an IPv6 range in NO_PROXY or a missing SSL_CERT_FILE,
whether or not a request needs them, and it ignores the system's certificates.
"""

import ssl
from functools import cache
from urllib.request import getproxies, proxy_bypass

import certifi
import httpx
import truststore


class ProxyTransport(httpx.BaseTransport):
    """Selects a proxy per request, since a download is redirected to another host."""

    def __init__(self) -> None:
        self._by_proxy: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = _select_proxy(request.url)
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = httpx.HTTPTransport(
                verify=_get_ssl_context(), proxy=_parse_proxy(proxy)
            )
        return self._by_proxy[proxy].handle_request(request)

    def close(self) -> None:
        for transport in self._by_proxy.values():
            transport.close()


class UnusableProxyError(httpx.TransportError):
    """An invalid proxy URL. The message omits it, as it may contain a password."""


def _select_proxy(url: httpx.URL) -> str | None:
    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    return proxies.get(url.scheme) or proxies.get("all")


def _parse_proxy(address: str | None) -> httpx.Proxy | None:
    if address is None:
        return None
    try:
        url = httpx.URL(address if "://" in address else f"http://{address}")
        return httpx.Proxy(url, ssl_context=_get_ssl_context() if url.scheme == "https" else None)
    except ValueError, httpx.InvalidURL:
        raise UnusableProxyError("") from None


@cache
def _get_ssl_context() -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # a bare image has none of its own
    return context
