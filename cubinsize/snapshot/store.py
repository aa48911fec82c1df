"""The snapshot file format, as specified in docs/formats.md. A loaded file is never trusted."""

import datetime
import os
import re
from copy import replace
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import zstandard

from cubinsize import limits
from cubinsize.arrays import Bools, Ints, narrow_ints, sum_by_group, to_ints
from cubinsize.atomic import write_atomically
from cubinsize.errors import FormatError, OutputError, wrap_input_errors, wrap_parser_errors
from cubinsize.inputs.kinds import SNAPSHOT_MAGIC
from cubinsize.inputs.region import get_input_name
from cubinsize.model import mix
from cubinsize.model.contents import FileContents
from cubinsize.model.definitions import MAX_DEFINITIONS, Definition
from cubinsize.model.metrics import RESOURCES
from cubinsize.model.rows import NONE, UNKNOWN, BodyKind, Category, Reachability, Rows
from cubinsize.model.snapshot import File, Image, Package, Snapshot
from cubinsize.names.demangle import SECONDS_PER_SYMBOL, TimeLimit
from cubinsize.names.stable import NAMING_VERSION, get_stable_name
from cubinsize.snapshot import format_1
from cubinsize.snapshot.paths import shorten_snapshot_paths

FORMAT_VERSION = 2  # increment only if a reader that ignores new keys would be misled
MAX_LABEL_LENGTH = 200

_FIRST_LINE = re.compile(re.escape(SNAPSHOT_MAGIC) + rb"(\d{1,9})\n")
# The one-dimensional fields of `Rows`. They are listed here because their names are the format's.
STORED_COLUMNS = (
    "image", "symbol", "is_kernel", "is_internal", "calls_indirectly", "calls_outside",
    "awaits_callees", "instructions", "reachable_instructions", "registers", "stack_bytes",
    "least_stack_bytes", "shared_bytes", "constant_bytes", "parameter_bytes", "spills",
    "max_threads", "fp64_instructions", "ptx_lines", "body", "launch", "fingerprint",
)  # fmt: skip
_MIX_COLUMNS = [f"mix_{name}" for name in mix.COLUMNS]
_NAMING_SECONDS_PER_BYTE = 20e-6  # a real snapshot needs 0.3e-6
_INTEGER_WIDTHS = (1, 2, 4, 8)
_MAX_VALUE = 1 << 48  # sums of these cannot overflow
# These fields are printed unescaped, so they are limited to the values that measuring produces.
_IMAGE_FIELD_PATTERNS = {
    "arch": re.compile(r"(sm|compute|lto|tile|kind-0x[0-9a-f]{1,4})_[0-9]{1,10}[af]?"),
    "kind": re.compile(
        r"(scrambled-)?(cubin|ptx)|(lto|tile|llvm)-ir|kind-0x[0-9a-f]{1,4}|containers"
    ),
    "toolkit": re.compile(r"[0-9]{1,10}\.[0-9]{1,2}"),
    "ptx_version": re.compile(r"[0-9]{1,2}\.[0-9]{1,2}"),
}
_COMPRESSION_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(
    7, window_log=27, enable_ldm=True, write_checksum=True
)


_Label = Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)]


class _SnapshotDocument(msgspec.Struct, omit_defaults=True):
    naming_version: int
    fingerprint_version: int | None
    files_passed_over: int
    packages: list[Package]
    files: list[File]
    images: list[Image]
    symbols: list[str]
    names: list[str]
    templates: list[str]
    row_count: int
    columns: dict[str, bytes]  # little-endian signed integers, as narrow as the values allow
    call_count: int
    calls: bytes
    contents: list[FileContents] | None = None
    definitions: Annotated[tuple[Definition, ...], msgspec.Meta(max_length=MAX_DEFINITIONS)] = ()
    label: _Label | None = None
    date: datetime.date | None = None
    commit: _Label | None = None


def is_snapshot_file(path: str) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  # opening a pipe would block
        return False
    with wrap_input_errors(path), Path(path).open("rb") as file:
        return file.read(len(SNAPSHOT_MAGIC)) == SNAPSHOT_MAGIC


def write_snapshot(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    rows = snapshot.rows
    columns = {name: rows.get_column(name) for name in STORED_COLUMNS}
    columns |= dict(zip(_MIX_COLUMNS, rows.mix.T, strict=False))  # none, if it was not measured
    columns |= {f"{category.label}_size": rows.sizes[:, category] for category in Category}
    document = _SnapshotDocument(
        naming_version=NAMING_VERSION,
        fingerprint_version=snapshot.fingerprint_version,
        files_passed_over=snapshot.skipped_file_count,
        packages=snapshot.packages,
        files=[replace(file, directory="") for file in snapshot.files],
        images=snapshot.images,
        symbols=snapshot.symbols,
        names=snapshot.names,
        templates=snapshot.templates,
        contents=snapshot.contents,
        definitions=snapshot.definitions,
        label=snapshot.label,
        date=snapshot.date,
        commit=snapshot.commit,
        row_count=len(rows),
        columns={name: _encode_column(column.astype(np.int64)) for name, column in columns.items()},
        call_count=len(snapshot.calls),
        calls=_encode_column(snapshot.calls),
    )
    body = msgspec.msgpack.encode(document)
    if len(body) > limits.MAX_SNAPSHOT_BYTES:
        raise OutputError(f"{path}: {_format_size_error()}; save the inputs in several snapshots")
    compressed = zstandard.ZstdCompressor(compression_params=_COMPRESSION_PARAMETERS).compress(body)
    write_atomically(path, b"%s%d\n%s" % (SNAPSHOT_MAGIC, FORMAT_VERSION, compressed))


def load_snapshot(source: str | os.PathLike[str] | bytes, *, demangle: bool = True) -> Snapshot:
    """Read a snapshot from a path or from bytes.

    If it has another naming version, its names are regenerated from its symbols. The stored names
    are kept if that exceeds a CPU time limit, or if `demangle` is false.
    """
    with wrap_input_errors(
        get_input_name(source if isinstance(source, bytes) else os.fspath(source))
    ):
        if not isinstance(source, bytes):
            with Path(source).open("rb") as file:
                source = file.read(min(os.fstat(file.fileno()).st_size, limits.MAX_SNAPSHOT_BYTES))
        content = _decode_document(source)
        rows = _decode_rows(content)
        calls = _decode_column(content.calls, 3 * content.call_count).reshape(-1, 3)
        _validate_snapshot(content, rows, calls)
    content.images, rows = format_1.restore_ptx(content.images, rows)
    if content.naming_version != NAMING_VERSION and demangle:
        _rebuild_names(content, rows, len(source))
    snapshot = Snapshot(
        rows=rows,
        calls=calls,
        fingerprint_version=content.fingerprint_version,
        skipped_file_count=content.files_passed_over,
        packages=content.packages,
        files=content.files,
        images=content.images,
        symbols=content.symbols,
        names=content.names,
        templates=content.templates,
        contents=content.contents,
        definitions=content.definitions,
        label=content.label,
        date=content.date,
        commit=content.commit,
    )
    return shorten_snapshot_paths(snapshot)


def _rebuild_names(document: _SnapshotDocument, rows: Rows, file_bytes: int) -> None:
    """Demangle within a time limit proportional to `file_bytes`, not to the symbol count."""
    seconds_per_symbol = _NAMING_SECONDS_PER_BYTE * file_bytes / max(len(document.symbols), 1)
    time_limit = TimeLimit(min(seconds_per_symbol, SECONDS_PER_SYMBOL))
    kernels = set(rows.symbol[rows.is_kernel].tolist())
    names = []
    with time_limit.activate():
        for index, symbol in enumerate(document.symbols):
            names.append(get_stable_name(symbol, is_kernel=index in kernels))
            if time_limit.is_exceeded:
                return
    document.names = [name.name for name in names]
    document.templates = [name.template for name in names]


def _format_size_error() -> str:
    return (
        "the snapshot decompresses to more than the limit of "
        f"{limits.MAX_SNAPSHOT_BYTES // limits.GIB} GiB"
    )


def _decode_document(data: bytes) -> _SnapshotDocument:
    first_line = _FIRST_LINE.match(data)
    if first_line is None:
        raise FormatError("not a cubinsize snapshot, or one whose line endings were converted")
    if (version := int(first_line[1])) not in (1, FORMAT_VERSION):
        raise FormatError(
            f"a snapshot of format {version}, and this cubinsize reads up to {FORMAT_VERSION}; "
            "upgrade cubinsize"
        )
    compressed = memoryview(data)[first_line.end() :]
    with wrap_parser_errors("snapshot"):
        if not 0 <= zstandard.frame_content_size(compressed) <= limits.MAX_SNAPSHOT_BYTES:
            raise FormatError(_format_size_error())
        body = zstandard.ZstdDecompressor().decompress(compressed, allow_extra_data=False)
        if version == 1:
            body = msgspec.msgpack.encode(format_1.migrate_document(msgspec.msgpack.decode(body)))
        return msgspec.msgpack.decode(body, type=_SnapshotDocument)


def _encode_column(values: Ints) -> bytes:
    narrow_values = narrow_ints(values)
    return narrow_values.astype(f"<i{narrow_values.itemsize}").tobytes()


def _decode_column(data: bytes, count: int) -> Ints:
    width = next((width for width in _INTEGER_WIDTHS if len(data) == width * count), None)
    if width is None:
        raise FormatError("corrupt snapshot (a column is missing or of the wrong length)")
    return np.frombuffer(data, f"<i{width}").astype(np.int64)


def _decode_rows(document: _SnapshotDocument) -> Rows:
    """Decode the columns. A missing column is UNKNOWN, and an unrecognized one is ignored."""

    def read_column(name: str) -> Ints:
        return _decode_column(document.columns.get(name, b""), document.row_count)

    types = {field.name: field.type for field in fields(Rows) if field.name in STORED_COLUMNS}
    missing_columns = {
        name for name in types.keys() - document.columns.keys() if types[name] == Ints
    }
    columns = {
        name: read_column(name) for name in types.keys() - (missing_columns - {"image", "symbol"})
    }
    flags = {name: columns[name] != 0 for name in columns if types[name] == Bools}
    image, fingerprint = columns.pop("image"), columns.pop("fingerprint").view(np.uint64)
    sizes = np.column_stack([read_column(f"{category.label}_size") for category in Category])
    if document.columns.keys() >= set(_MIX_COLUMNS):
        columns["mix"] = np.column_stack([*map(read_column, _MIX_COLUMNS)])
    return Rows.create(image, sizes, fingerprint=fingerprint, **columns | flags).mark_unknown(
        missing_columns
    )


def _validate_snapshot(document: _SnapshotDocument, rows: Rows, calls: Ints) -> None:
    """Check every invariant that the analyses rely on."""

    def require(condition: object, problem: str) -> None:
        if not condition:
            raise FormatError(f"corrupt snapshot ({problem})")

    def is_in_range(values: Ints, low: int, high: int) -> bool:
        return bool(low <= values.min(initial=low) and values.max(initial=low) < high)

    images, files, symbol_count = document.images, document.files, len(document.symbols)
    require(images and len(rows), "it is empty")
    require(len(document.names) == len(document.templates) == symbol_count, "names are missing")
    sizes = [package.bytes for package in document.packages] + [file.bytes for file in files]
    sizes += [document.files_passed_over, *(file.compressed_size or 0 for file in files)]
    require(min(sizes) >= 0 and sum(sizes) < _MAX_VALUE, "a file's size is out of range")
    for image in images:
        image_values = (
            image.bytes,
            image.stored_bytes,
            image.overhead,
            image.fatbin,
            image.package_bytes,
        )
        require(
            min(image_values) >= 0 and max(image_values) < limits.MAX_IMAGE_BYTES,
            "an image is too large",
        )
        require(0 <= image.file < len(files), "an image has no file")
    for field, pattern in _IMAGE_FIELD_PATTERNS.items():
        values = {getattr(image, field) for image in images} - {None}
        require(all(map(pattern.fullmatch, values)), f"an image's {field} is malformed")

    require(is_in_range(rows.image, 0, len(images)), "a row has no image")
    require((np.diff(rows.image) >= 0).all(), "the rows are out of order")
    require(is_in_range(rows.symbol, NONE, symbol_count), "a row has no symbol")
    require(is_in_range(calls[:, 0], 0, len(images)), "a call has no image")
    require(not len(calls) or is_in_range(calls[:, 1:], 0, symbol_count), "a call has no symbol")
    require(is_in_range(rows.sizes, 0, limits.MAX_IMAGE_BYTES), "a size is out of range")
    require(
        is_in_range(rows.launch, UNKNOWN, len(Reachability)),
        "column 'launch' is out of range",
    )
    require(is_in_range(rows.body, UNKNOWN, len(BodyKind)), "column 'body' is out of range")
    are_values_in_range = all(
        is_in_range(column, UNKNOWN, _MAX_VALUE)
        for column in vars(rows).values()
        if column.dtype == np.int64
    )
    require(are_values_in_range, "a number is out of range")

    file, size, stored, overhead = to_ints(
        [(image.file, image.bytes, image.stored_bytes, image.overhead) for image in images]
    ).T
    is_unattributed = rows.symbol == NONE
    has_resources = any((rows.get_column(name)[is_unattributed] > 0).any() for name in RESOURCES)
    require(not has_resources, "a row without a function has resources")
    are_sizes_consistent = (
        (sum_by_group(rows.image, rows.sizes.sum(axis=1), len(images)) == size + overhead).all()
        and (
            sum_by_group(rows.image, rows.sizes[:, Category.FATBIN], len(images)) == overhead
        ).all()
        and (sum_by_group(rows.image, is_unattributed, len(images)) == 1).all()
        and not (is_unattributed & rows.is_kernel).any()
        and not stored[size == 0].any()
        and (
            sum_by_group(file, stored + overhead, len(files)) <= [record.bytes for record in files]
        ).all()
    )
    require(are_sizes_consistent, "its sizes are inconsistent")
    if document.contents is not None:
        stored = sum_by_group(file, stored + overhead, len(files))
        require(
            _has_consistent_contents(document, document.contents, stored),
            "its parts are inconsistent",
        )


def _has_consistent_contents(
    document: _SnapshotDocument, contents: list[FileContents], device_sizes: Ints
) -> bool:
    """Return whether the parts and `device_sizes` sum to each file's size and fit the packages."""
    package_sizes = [size for content in contents for size in content.package_parts.values()]
    package_sizes += [image.package_bytes for image in document.images]
    values = [*package_sizes, *(content.loaded_bytes for content in contents)]
    values += [size for content in contents for size in content.parts.values()]
    host_sizes = [
        (content.file, sum(content.parts.values()))
        for content in contents
        if content.file is not None
    ]
    sizes = to_ints([file.bytes for file in document.files])
    return (
        min(values) >= 0
        and sum(values) < _MAX_VALUE
        and sorted(host_sizes) == list(enumerate((sizes - device_sizes).tolist()))
        and sum(package_sizes) <= sum(package.bytes for package in document.packages)
    )
