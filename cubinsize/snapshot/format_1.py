"""Migration from format 1, which stored the fields of packages, files and images by position."""

from copy import replace
from typing import Any

import numpy as np

from cubinsize.arrays import find_true_indices
from cubinsize.images.payload import PTX
from cubinsize.model.rows import NONE, UNKNOWN, Category, Rows
from cubinsize.model.snapshot import CONTAINERS, Image

_FIELDS = {
    "packages": "name bytes",
    "files": "name bytes package packed_bytes archive member",
    "images": """file fatbin kind arch bytes stored_bytes overhead offset codec shares_stream
        toolkit debug is_relocatable is_linked is_leftover identifier unit_id file_symbol""",
}


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    for key, text in _FIELDS.items():
        names = text.split()
        document[key] = [dict(zip(names, values, strict=True)) for values in document[key]]
    for image in document["images"]:
        image["was_linked"] = image["is_leftover"]
        has_header = image["overhead"] or image["shares_stream"] or image["kind"] == CONTAINERS
        image["is_ready_made"] = not has_header
    return document


def restore_ptx(images: list[Image], rows: Rows) -> tuple[list[Image], Rows]:
    """Repair the PTX of -rdc builds, which format 1 stored as link input with only sizes."""
    is_misclassified = [image.is_retained_link_input and image.kind == PTX for image in images]
    if not any(is_misclassified):
        return images, rows
    row_indices = find_true_indices(np.array(is_misclassified)[rows.image])
    sizes, ptx_lines = rows.sizes.copy(), rows.ptx_lines.copy()
    sizes[row_indices, Category.PTX] += sizes[row_indices, Category.RELOCATABLE]
    sizes[row_indices, Category.RELOCATABLE] = 0
    ptx_lines[row_indices] = np.where(rows.symbol[row_indices] == NONE, NONE, UNKNOWN)
    images = [
        replace(image, is_retained_link_input=False) if needs_repair else image
        for image, needs_repair in zip(images, is_misclassified, strict=True)
    ]
    return images, replace(rows, sizes=sizes, ptx_lines=ptx_lines)
