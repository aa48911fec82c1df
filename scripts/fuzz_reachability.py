#!/usr/bin/env python3
"""Coverage-guided fuzzing of the reader of host code. Needs `pip install atheris`.

    scripts/fuzz_reachability.py CORPUS_DIRECTORY -max_total_time=240 -timeout=10 -rss_limit_mb=8000

The other arguments are libFuzzer's. An input is a list of bytes to overwrite in one of the builds
in testdata/launches, since few whole files that a fuzzer makes up are worth reading. The run stops
at any exception.
"""

import struct
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
from elftools.elf.elffile import ELFFile

with atheris.instrument_imports(include=["cubinsize"]):
    from cubinsize.host.reachability.analysis import analyze_reachability
    from cubinsize.inputs.region import FileRegion

LAUNCHES = Path(__file__).resolve().parent.parent / "testdata" / "launches"
EDIT = struct.Struct("<BHB8s")  # span index, position in it, count, and the new bytes


def list_spans(path):
    """Return the (offset, size) spans of an ELF file, so that small tables are mutated as often."""
    with path.open("rb") as file:
        binary = ELFFile(file)
        spans = [(section["sh_offset"], section["sh_size"]) for section in binary.iter_sections()]
        table = (binary["e_shoff"], binary["e_shnum"] * binary["e_shentsize"])
    return [(0, 64), table, table, *(span for span in spans if span[1])]


BUILDS = [
    (path.read_bytes(), list_spans(path))
    for path in sorted(log.with_suffix("") for log in LAUNCHES.glob("*.launched"))
]


def run_input(path, data):
    original, spans = BUILDS[sum(data[:1]) % len(BUILDS)]
    content, edits = bytearray(original), data[1:]
    for part, position, count, new in EDIT.iter_unpack(
        edits[: len(edits) - len(edits) % EDIT.size]
    ):
        start, size = spans[part % len(spans)]
        offset = start + position % size
        content[offset : offset + count % 8 + 1] = new[: count % 8 + 1]
    path.write_bytes(content)
    with FileRegion(str(path), 0, len(content)).open() as file:
        reachability = analyze_reachability(file)
    assert not reachability.reachable & reachability.unreachable


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for index in range(len(BUILDS)):
        Path(sys.argv[1], f"seed-{index}").write_bytes(bytes([index]) + bytes(range(24)))
    warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows
    with tempfile.TemporaryDirectory() as directory:
        atheris.Setup(sys.argv, lambda data: run_input(Path(directory) / "input", data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
