"""The `extract` command: writes decompressed cubins and PTX to files."""

import os
import re
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Unpack

import numpy as np

from cubinsize.atomic import write_atomically
from cubinsize.errors import OutputError, UsageError, wrap_input_errors
from cubinsize.file_names import get_base_name
from cubinsize.images.codecs import decompress_payload
from cubinsize.images.payload import PTX
from cubinsize.inputs.elf_layout import parse_cubin_header
from cubinsize.measuring.measure import Inputs, MeasureOptions, open_measurement
from cubinsize.model.metrics import AnalysisPass
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import Image, Snapshot
from cubinsize.query.select import Patterns, require_selection, select_rows

_MAX_STEM_LENGTH = 120


def extract(
    *inputs: Inputs,
    folder: str | os.PathLike[str],
    match: Patterns = (),
    arch: Patterns = (),
    **options: Unpack[MeasureOptions],
) -> list[Path]:
    """Write each selected image to `folder`, as SOURCE.ARCH.cubin or .ptx, and return the paths.

    No file is overwritten: if a name exists with other content, a number is appended.
    """
    with open_measurement(*inputs, passes=AnalysisPass(0), **options) as (snapshot, images):
        require_selection([snapshot], match, arch)
        selected = np.unique(snapshot.rows.image[select_rows(snapshot, match, arch)]).tolist()
        readable_indices = [
            index for index in selected if index < len(images) and images[index][1].is_readable
        ]
        if not readable_indices:
            raise UsageError("there is no cubin or PTX to extract, only opaque IR")
        catalog = snapshot.catalog
        sources = {
            index: unit.label
            for index, unit in enumerate(catalog.translation_units)
            if unit.is_named
        }
        source_by_image = catalog.source.by_row[snapshot.rows.symbol == NONE].tolist()
        output_directory = _OutputDirectory(Path(folder))
        for job, indices in groupby(readable_indices, key=lambda index: images[index][0]):
            with wrap_input_errors(job.format_location()), job.region.open() as file:
                payload = decompress_payload(file, job.payload)
            for index in indices:
                part, image = images[index][1], snapshot.images[index]
                data = bytes(memoryview(payload)[part.start : part.start + part.size])
                stem = _make_file_stem(snapshot, image, sources.get(source_by_image[index]))
                output_directory.write_file(stem, part.kind, _strip_padding(part.kind, data))
        return output_directory.written_paths


def _strip_padding(kind: str, data: bytes) -> bytes:
    """Remove the zeros with which a fatbin pads each image to a multiple of 8 bytes."""
    if kind == PTX:
        return data.rstrip(b"\0")
    header = parse_cubin_header(data)
    end = header.tables_end if header else len(data)
    return data[:end] if len(data) - end < 8 and not any(data[end:]) else data


def _make_file_stem(snapshot: Snapshot, image: Image, source: str | None) -> str:
    if source is None:
        position = "linked" if image.is_linked else image.fatbin
        source = f"{get_base_name(snapshot.files[image.file].name)[:_MAX_STEM_LENGTH]}.{position}"
    # `source` comes from the binary, so it must not escape the directory or look like an option.
    safe_name = re.sub(r"[^A-Za-z0-9_.+-]|^[.-]", "_", source[: _MAX_STEM_LENGTH + 12])
    return f"{safe_name}.{image.arch}{'.relocatable' if image.was_linked else ''}"


class _OutputDirectory:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stem_counts: Counter[str] = Counter()
        self.written_paths: list[Path] = []

    def write_file(self, stem: str, extension: str, data: bytes) -> None:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            while True:
                self._stem_counts[stem.lower()] += 1  # some file systems ignore case
                count = self._stem_counts[stem.lower()]
                path = self._path / f"{stem}{f'.{count}' if count > 1 else ''}.{extension}"
                if not os.path.lexists(path):
                    write_atomically(path, data)
                    break
                if (
                    path.is_file()
                    and path.stat().st_size == len(data)
                    and path.read_bytes() == data
                ):
                    break
        except OSError as error:
            raise OutputError(f"cannot write to {self._path}: {error.strerror}") from None
        self.written_paths.append(path)
