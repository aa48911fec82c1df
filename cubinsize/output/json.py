"""JSON: exact integers and full names."""

import json
import re
from collections.abc import Mapping

import msgspec

FORMAT_VERSION = 1

_NOT_ASCII = re.compile(r"[^\0-~]+")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def render_json(data: Mapping[str, object]) -> str:
    document = {"format_version": FORMAT_VERSION, **data}
    text = msgspec.json.format(encode_json(document), indent=2).decode()
    # Escape non-ASCII text, so that a terminal does not interpret control characters above 0x7e.
    if not text.isascii() or "\x7f" in text:
        text = _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)
    return text + "\n"


def encode_json(data: object) -> bytes:
    try:
        return msgspec.json.encode(data, enc_hook=str)
    except UnicodeEncodeError:  # a non-UTF-8 argument; escape it as in file names
        text = json.dumps(msgspec.to_builtins(data, enc_hook=str), ensure_ascii=False)
        return _UNDECODED_BYTE.sub(lambda match: rf"\\x{ord(match[0]) & 0xFF:x}", text).encode()
