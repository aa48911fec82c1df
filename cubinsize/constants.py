"""Constants of the public interface, importable without numpy so that `--help` starts quickly."""

from typing import Literal, get_args

FUNCTION_GROUP_KEYS = ("kernel", "symbol", "template", "operation")
GROUP_KEYS = (*FUNCTION_GROUP_KEYS, "source", "arch", "file", "category")

Format = Literal["table", "markdown", "json", "csv", "html"]
FORMATS: tuple[str, ...] = get_args(Format)

INSTRUCTION_CEILING = 2_000_000  # instructions per kernel; docs/numbers.md says where it comes from
CEILING_WARNING_RATIO = 0.25  # the fraction of the ceiling from which a kernel is reported

# Why reachability analysis cannot be applied to a file's host code.
UnanalyzedReason = Literal["other-format", "by-name", "unknown-tables", "damaged-tables"]

Codec = Literal["none", "lz4", "zstd", "gzip"]
