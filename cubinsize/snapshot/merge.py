"""Merging of snapshots, for inputs that include several, or both snapshots and binaries."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from cubinsize.arrays import look_up
from cubinsize.file_names import NameDeduplicator
from cubinsize.model.contents import FileContents
from cubinsize.model.rows import Rows
from cubinsize.model.snapshot import File, Image, Snapshot


def merge_snapshots(snapshots: Sequence[Snapshot]) -> Snapshot:
    if len(snapshots) == 1:
        return snapshots[0]
    files: list[File] = []
    images: list[Image] = []
    contents: list[FileContents] = []
    rows, calls = [], []
    symbol_indices: dict[tuple[str, str, str], int] = {}  # by symbol, name and template
    file_names = NameDeduplicator()
    for snapshot in snapshots:
        symbol_keys = zip(snapshot.symbols, snapshot.names, snapshot.templates, strict=True)
        new_indices = [
            symbol_indices.setdefault(symbol_key, len(symbol_indices)) for symbol_key in symbol_keys
        ]
        image = snapshot.rows.image + len(images)
        symbol = look_up(new_indices, snapshot.rows.symbol)
        rows.append(replace(snapshot.rows, image=image, symbol=symbol))
        functions = look_up(new_indices, snapshot.calls[:, 1:])
        calls.append(np.hstack([snapshot.calls[:, :1] + len(images), functions]))
        images += [replace(image, file=image.file + len(files)) for image in snapshot.images]
        contents += [
            content if content.file is None else replace(content, file=content.file + len(files))
            for content in snapshot.contents or ()
        ]
        files += [replace(file, name=file_names.make_unique(file.name)) for file in snapshot.files]
    versions = {snapshot.fingerprint_version for snapshot in snapshots}
    return Snapshot(
        packages=[package for snapshot in snapshots for package in snapshot.packages],
        files=files,
        images=images,
        rows=Rows.concatenate(rows),
        calls=np.concatenate(calls),
        symbols=[symbol for symbol, _, _ in symbol_indices],
        names=[name for _, name, _ in symbol_indices],
        templates=[template for _, _, template in symbol_indices],
        definitions=tuple(
            dict.fromkeys(
                definition for snapshot in snapshots for definition in snapshot.definitions
            )
        ),
        skipped_file_count=sum(snapshot.skipped_file_count for snapshot in snapshots),
        fingerprint_version=versions.pop() if len(versions) == 1 else None,
        contents=contents if all(snapshot.contents is not None for snapshot in snapshots) else None,
    )
