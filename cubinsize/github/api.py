"""A client of GitHub's REST API: typed responses, pagination, bounded retries and rate limits."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import httpx
import msgspec
from socksio import SOCKSError

from cubinsize.errors import CubinsizeError, UsageError
from cubinsize.github.network import ProxyTransport
from cubinsize.github.runner import get_variable
from cubinsize.version import __version__

API_VERSION = "2022-11-28"
MAX_ATTEMPTS = 3
TIMEOUT_SECONDS = 20.0  # per read; GitHub's own timeout is 10
MAX_RESPONSE_SECONDS = 300.0
MAX_RATE_LIMIT_WAIT_SECONDS = 120.0
MAX_RESPONSE_BYTES = 200 << 20  # a snapshot of PyTorch is 2 MB
MAX_PAGES = 100


class ApiError(CubinsizeError):
    """A failed request. Its message never contains a header or a download's signed URL."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimitError(ApiError):
    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class TransientError(ApiError):
    """A network or server error. A write may have taken effect regardless."""


class _ResponseData(NamedTuple):
    body: bytes
    next_page: str | None


class _ErrorResponse(msgspec.Struct):
    message: str = ""


class GitHubClient(AbstractContextManager["GitHubClient"]):
    def __init__(self) -> None:
        token = os.environ.get("CUBINSIZE_TOKEN", "").strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise UsageError("the `token` input is not a token: it has a space or odd character")
        self.repository = f"repos/{get_variable('GITHUB_REPOSITORY')}"
        # httpx keeps the base's path (/api/v3), and drops the token on a redirect elsewhere.
        self._client = httpx.Client(
            base_url=get_variable("GITHUB_API_URL"),
            headers={
                "Accept": "application/vnd.github+json",
                "User-Agent": f"cubinsize/{__version__}",
                "X-GitHub-Api-Version": API_VERSION,
                **({"Authorization": f"Bearer {token}"} if token else {}),
            },
            timeout=TIMEOUT_SECONDS,
            follow_redirects=True,
            transport=ProxyTransport(),
            trust_env=False,
        )

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def get[Shape](self, path: str, schema: type[Shape], **query: str | int) -> Shape:
        return _decode_response(self._send("GET", path, query), schema)

    def write[Shape](self, method: str, path: str, schema: type[Shape], **fields: str) -> Shape:
        return _decode_response(self._send(method, path, fields=fields), schema)

    def download(self, path: str) -> bytes:
        return self._send("GET", path).body

    def iter_pages[Shape](
        self, path: str, schema: type[Shape], **query: str | int
    ) -> Iterator[Shape]:
        response_data = self._send("GET", path, {**query, "per_page": 100})
        for _ in range(MAX_PAGES):
            yield _decode_response(response_data, schema)
            if response_data.next_page is None:
                return
            if not response_data.next_page.startswith(str(self._client.base_url)):
                raise ApiError(f"the next page of {path} is not under GITHUB_API_URL")
            response_data = self._send("GET", response_data.next_page)
        raise ApiError(f"{path} has more than {MAX_PAGES} pages")

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> _ResponseData:
        request = self._client.build_request(method, path, params=query or None, json=fields)
        # Only the caller can tell whether a POST without a response took effect.
        retryable = (RateLimitError,) if method == "POST" else (RateLimitError, TransientError)
        return call_with_retries(lambda: self._send_once(request), *retryable)

    def _send_once(self, request: httpx.Request) -> _ResponseData:
        request_name = f"{request.method} {request.url.path}"
        deadline = time.monotonic() + MAX_RESPONSE_SECONDS
        body = bytearray()
        try:
            response = self._client.send(request, stream=True)
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                        raise ApiError(f"{request_name}: the reply is too large or too slow")
            finally:
                response.close()
        except (httpx.HTTPError, SOCKSError) as error:
            raise TransientError(f"{request_name}: no answer ({type(error).__name__})") from None
        if not response.is_success:
            raise _make_api_error(request_name, response, bytes(body))
        return _ResponseData(bytes(body), response.links.get("next", {}).get("url"))


def call_with_retries[Item](attempt: Callable[[], Item], *errors: type[ApiError]) -> Item:
    for attempt_index in range(1, MAX_ATTEMPTS):
        try:
            return attempt()
        except errors as error:
            wait = error.wait if isinstance(error, RateLimitError) else 2.0**attempt_index
            if wait > MAX_RATE_LIMIT_WAIT_SECONDS:
                raise
            time.sleep(wait)
    return attempt()


def _decode_response[Shape](response_data: _ResponseData, schema: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(response_data.body, type=schema)
    except msgspec.DecodeError as error:
        raise ApiError(f"GitHub's reply is not as documented ({error})") from None


def _make_api_error(request_name: str, response: httpx.Response, body: bytes) -> ApiError:
    status, detail = response.status_code, ""
    with suppress(msgspec.DecodeError):  # a proxy's or the blob store's error is not JSON
        detail = msgspec.json.decode(body, type=_ErrorResponse).message[:200]
    message = f"{request_name}: {status} {detail or response.reason_phrase}"
    if status in (403, 429) and (wait := _get_rate_limit_wait(response, detail)) is not None:
        return RateLimitError(message, wait)
    if permissions := response.headers.get("x-accepted-github-permissions"):
        message += f" (needs {permissions})" if status == 403 else ""
    return (TransientError if status >= 500 else ApiError)(message, status)


def _get_rate_limit_wait(response: httpx.Response, detail: str) -> float | None:
    """Return the seconds to wait, or None if the 403 means a missing permission."""
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60.0 if response.status_code == 429 or "rate limit" in detail.lower() else None
