#!/usr/bin/env python3
"""Coverage-guided fuzzing of the readers. Needs `pip install atheris`.

    scripts/fuzz.py CORPUS_DIRECTORY -max_total_time=360 -timeout=10 -rss_limit_mb=8000

The folder is seeded from testdata/, and the other arguments are libFuzzer's. Anything but a
result or one of our own errors stops the run, and the input is saved as crash-* or timeout-*.
"""

import gzip
import pkgutil
import random
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import atheris
import zstandard

with atheris.instrument_imports(include=["cubinsize"]):
    import cubinsize

    # Many modules load only when they are needed, which would be too late to instrument them.
    for module in pkgutil.walk_packages(cubinsize.__path__, "cubinsize."):
        if not module.name.startswith(("cubinsize.github.", "cubinsize.__main__")):
            import_module(module.name)

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
SEEDS = ("reading/built/*", "reading/*.ptx", "jit/triton/*/*.cubin", "embedded/*")
MAX_SEED_BYTES = 20_000


def seed_corpus(corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    for path in (path for pattern in SEEDS for path in TESTDATA.glob(pattern)):
        if path.stat().st_size <= MAX_SEED_BYTES:
            (corpus / path.name).write_bytes(path.read_bytes())
    # Mutations rarely survive decompression, so the images of these are also added uncompressed.
    for name in ("calls.o", "dlink.o", "calls-whole.fatbin"):
        cubinsize.extract(TESTDATA / "reading" / "built" / name, folder=corpus)
    host = (corpus / "host-only.o").read_bytes()
    for name in ("small.ptx", "small.sm_80.cubin", "lz4.fatbin"):
        for compress in (bytes, gzip.compress, zstandard.compress):
            code = compress((corpus / name).read_bytes())
            (corpus / f"{name}-{len(code)}-in-host").write_bytes(host + code)


def mutate(data, max_size, seed):
    """Mutate mostly in place, since inserted or removed bytes only reach the truncation check."""
    rng = random.Random(seed)
    if len(data) < 64 or rng.random() < 0.1:
        return atheris.Mutate(data, max_size)
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data) - 8)
        new = atheris.Mutate(bytes(data[offset : offset + 8]), 8)
        data[offset : offset + len(new)] = new
    return bytes(data)


def run_input(path, data):
    path.write_bytes(data)
    try:
        snapshot = cubinsize.measure(path, workers=1)
    except cubinsize.CubinsizeError:
        return
    assert snapshot.rows.sizes.min() >= 0
    assert snapshot.bytes.sum() == sum(image.bytes + image.overhead for image in snapshot.images)
    assert 0 <= snapshot.host_bytes <= snapshot.file_bytes


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    seed_corpus(Path(sys.argv[1]))
    warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows
    with tempfile.TemporaryDirectory() as directory:
        atheris.Setup(
            sys.argv, lambda data: run_input(Path(directory) / "input", data), custom_mutator=mutate
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
