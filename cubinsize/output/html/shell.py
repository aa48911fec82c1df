"""The frame of every page: header, styles, compressed data and Content-Security-Policy."""

import hashlib
import zlib
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

import msgspec

from cubinsize.text import escape_unprintable
from cubinsize.version import __version__

_ASSETS = ("shell.css", "format.js", "shell.js")
_UNSUPPORTED_BROWSER_MESSAGE = "This page needs JavaScript, and a browser from 2024 or later."
_COMPRESSION_LEVEL = 5  # half the time of zlib's default, for 6% more bytes


class PageHeader(NamedTuple):
    command: str
    subject: str  # plain text; the other two are markup
    verdict: str
    metrics: Sequence[str]


def render_page(header: PageHeader, body: str, assets: Sequence[str], data: object = None) -> str:
    """Render a page from the markup `body` and the styles and scripts that `assets` names.

    The scripts are concatenated into one module, and so share their top-level names. A page without
    `data` has no script.
    """
    style, script = (
        "\n".join(read_asset(name) for name in (*_ASSETS, *assets) if name.endswith(suffix))
        for suffix in (".css", ".js")
    )
    if data is not None:
        # As base64, no name can close the element that holds it.
        encoded = b64encode(zlib.compress(msgspec.json.encode(data), _COMPRESSION_LEVEL)).decode()
        body = (
            f'<p id="too-old" class="card">{_UNSUPPORTED_BROWSER_MESSAGE}</p>\n{body}'
            f'<script id="data" type="text/plain">{encoded}</script>\n'
            f'<script type="module">{script}</script>\n'
        )
    text = Template(read_asset("shell.html")).substitute(
        command=header.command,
        subject=escape(escape_unprintable(header.subject)),
        verdict=header.verdict,
        figures="".join(header.metrics),
        body=body,
        version=__version__,
        style=style,
        style_hash=_compute_csp_hash(style),
        script_hash="none" if data is None else _compute_csp_hash(script),
    )
    # ASCII survives whatever encoding standard output has.
    return text.encode("ascii", "xmlcharrefreplace").decode()


def read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("ascii")


def _compute_csp_hash(source: str) -> str:
    """Return the Content-Security-Policy hash that allows the script or style `source`."""
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
