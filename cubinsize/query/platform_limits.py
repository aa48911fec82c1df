"""Size limits that the linker and PyPI impose, regardless of any budget."""

from collections import Counter

from cubinsize.model.snapshot import Package, Snapshot

LINK_LIMIT = 2 << 30  # x86-64 code addresses its data with 32-bit offsets
PYPI_LIMIT, PYPI_MAX_LIMIT = 100 << 20, 1 << 30  # per file: by default, and on request


def get_wheels(snapshot: Snapshot) -> list[Package]:
    return [package for package in snapshot.packages if package.name.endswith(".whl")]


def compute_link_sizes(snapshot: Snapshot) -> list[tuple[str, int]]:
    """Return (name, loaded bytes) per library, largest first.

    All objects and archives count as one link, with an empty name.
    """
    loaded_sizes = Counter[str]()
    if snapshot.contents is None:  # debug data cannot be excluded
        for file in snapshot.files:
            loaded_sizes["" if file.is_link_input else file.name] += file.bytes
    for content in snapshot.contents or ():
        if content.is_link_input or content.file is not None:
            loaded_sizes["" if content.is_link_input else content.name] += content.loaded_bytes
    return loaded_sizes.most_common()
