"""Synthetic snapshots: `make_snapshot(make_kernel("scale<2>()", 100, registers=40), ...)`."""

from dataclasses import fields, replace
from itertools import groupby
from types import SimpleNamespace

import numpy as np
from xxhash import xxh3_64_intdigest

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.rows import Category, Rows, make_empty_calls, make_zero_sizes
from cubinsize.model.snapshot import File, Image, Package, Snapshot
from cubinsize.names.parser import split_function

INSTRUCTION_BYTES = 16
PTX_LINE_BYTES = 30
TABLE_BYTES = 100  # of each image, outside its functions
HOST_BYTES = 1000

_ZERO_MEMORY_COLUMNS = dict.fromkeys(
    ("stack_bytes", "shared_bytes", "constant_bytes", "parameter_bytes", "spills"), 0
)


def make_kernel(
    name, size=100, *, arch="sm_80", file="libk.so", source="k.cu", code=None, image=(), **columns
):
    """Describe a kernel instance of `size` instructions or PTX lines. Other keywords are `Rows`
    columns.

    Instances with equal `code`, by default their name and size, have equal fingerprints. A `source`
    without a dot is one whose name the binary does not record. `image` has fields of the instance's
    `Image`.
    """
    if parse_architecture(arch).is_ptx:
        defaults = {"ptx_lines": size}
        category, size_bytes = Category.PTX, size * PTX_LINE_BYTES
    else:
        fingerprint = xxh3_64_intdigest(f"{code or (name, size)} {arch}".encode())
        defaults = {"instructions": size, "reachable_instructions": size, "registers": 32}
        defaults |= {"fingerprint": fingerprint, **_ZERO_MEMORY_COLUMNS}
        category, size_bytes = Category.CODE, max(size, 1) * INSTRUCTION_BYTES
    return SimpleNamespace(
        name=name,
        image_key=(file, source, arch),
        image=dict(image),
        sizes={category: size_bytes},
        columns={"is_kernel": True, **defaults, **columns},
    )


def make_static_kernel(name, size=100, **options):
    return make_kernel(name, size, is_internal=True, **options)


def make_snapshot(*kernels, host_bytes=HOST_BYTES, package=None):
    """Build a snapshot of `kernels`.

    `package` is the (name, size) of a wheel that contains all files.
    """
    files, fatbins, symbols, images, rows = {}, {}, {}, [], []
    for (file, source, arch), group in groupby(
        sorted(kernels, key=lambda instance: instance.image_key),
        key=lambda instance: instance.image_key,
    ):
        instances, image_index = list(group), len(images)
        for instance in instances:
            columns = {
                "symbol": symbols.setdefault(instance.name, len(symbols)),
                **instance.columns,
            }
            rows.append(_make_row(image_index, instance.sizes, columns))
        rows.append(_make_row(image_index, {Category.HEADERS: TABLE_BYTES}, {}))
        size = TABLE_BYTES + sum(sum(instance.sizes.values()) for instance in instances)
        files[file] = files.get(file, host_bytes) + size
        image = {
            "file": list(files).index(file),
            "fatbin": fatbins.setdefault((file, source), len(fatbins) + 1),
            "kind": "ptx" if parse_architecture(arch).is_ptx else "cubin",
            "arch": arch,
            "bytes": size,
            "stored_bytes": size,
            "overhead": 0,
            "toolkit": "13.0",
            "identifier": source,
        }
        images.append(Image(**image | instances[0].image))
    return Snapshot(
        packages=[Package(*package)] if package else [],
        files=[File(name, size, package and package[0]) for name, size in files.items()],
        images=images,
        rows=Rows.concatenate(rows),
        calls=make_empty_calls(),
        symbols=list(symbols),
        names=list(symbols),
        templates=[split_function(name, is_kernel=False)[1] for name in symbols],
    )


def _make_row(image, amounts, columns):
    sizes = make_zero_sizes(1)
    sizes[0, list(amounts)] = list(amounts.values())
    default_row = Rows.create(np.array([image]), sizes)
    types = {field.name: getattr(default_row, field.name).dtype for field in fields(Rows)}
    return replace(
        default_row, **{name: np.array([value], types[name]) for name, value in columns.items()}
    )


def run_check(budget, snapshot, **options):
    """Check `snapshot` against `budget`, the text of a budget file."""
    return cubinsize.check(snapshot, parse_budget(budget, "cubinsize.toml"), **options)
