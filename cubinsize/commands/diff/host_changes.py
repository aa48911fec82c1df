"""Compute the causes outside the device code: host parts, and a package's other files."""

from dataclasses import dataclass, field
from functools import cached_property

from cubinsize.commands.diff.results import CauseData, CauseKind, OtherFileChange
from cubinsize.model.contents import HostPart
from cubinsize.model.file_tree import FileNode
from cubinsize.model.snapshot import File, Snapshot
from cubinsize.pairing.alignment import AlignedSnapshot, SnapshotAlignment
from cubinsize.pairing.files import pair_files

_CAUSE_BY_PART = {  # any other part is CauseKind.HOST
    HostPart.SYMBOLS: CauseKind.HOST_SYMBOLS,
    HostPart.KERNEL_SYMBOLS: CauseKind.HOST_SYMBOLS,
    HostPart.DEBUG: CauseKind.HOST_DEBUG,
}


def get_host_cause(side: AlignedSnapshot, file: int | None, part: HostPart) -> CauseKind:
    """Return the cause of `part` of the file with index `file`."""
    if file in side.unpaired_libraries:
        return CauseKind.LIBRARIES
    return _CAUSE_BY_PART.get(part, CauseKind.HOST)


@dataclass
class HostGrowth:
    file_bytes: int = 0
    package_bytes: int = 0
    is_estimate: bool = False  # applies to `package_bytes`
    data: CauseData = field(default_factory=CauseData)


@dataclass(frozen=True)
class HostDiff:
    old: Snapshot
    new: Snapshot

    @cached_property
    def _pairs(self) -> list[tuple[FileNode | None, FileNode | None]]:
        """The (old, new) pair of each file in the packages."""
        old, new = (
            [file for file in snapshot.file_tree.shipped_files if file.package]
            for snapshot in (self.old, self.new)
        )
        before, after = (
            dict(zip(indices.tolist(), files, strict=True))
            for indices, files in zip(
                pair_files(_to_file_records(old), _to_file_records(new)), (old, new), strict=True
            )
        )
        return [(before.get(index), after.get(index)) for index in before | after]

    @cached_property
    def equal_files(self) -> list[tuple[FileNode, FileNode]]:
        """The unchanged files whose compressed size is exact, so that only compression can alter
        it.
        """
        if not (self.old.file_tree.has_exact_members and self.new.file_tree.has_exact_members):
            return []
        return [
            (old, new) for old, new in self._pairs if old and new and _has_same_content(old, new)
        ]

    def compute_growth(
        self, alignment: SnapshotAlignment, *, is_package_recompressed: bool
    ) -> dict[CauseKind, HostGrowth]:
        """Return the growth per cause.

        With the images', it sums to the change in files and packages.
        """
        old, new = self.old, self.new
        if old.contents is None or new.contents is None:
            return {CauseKind.HOST: HostGrowth(new.host_bytes - old.host_bytes)}
        growth = {
            cause: HostGrowth()
            for cause in (
                CauseKind.HOST,
                *_CAUSE_BY_PART.values(),
                CauseKind.LIBRARIES,
                CauseKind.COMPRESSION,
            )
        }
        recompressed = self.equal_files if is_package_recompressed else []
        remaining_bytes = (new.package_bytes or 0) - (old.package_bytes or 0)
        for side, (sign, snapshot) in enumerate(((-1, old), (1, new))):
            remaining_bytes -= sign * sum(image.package_bytes for image in snapshot.images)
            aligned = (alignment.old, alignment.new)[side]
            equal = {pair[side].name for pair in recompressed}
            for content in snapshot.contents or ():
                is_equal = content.name in equal
                for part, size in content.parts.items() if content.file is not None else ():
                    part_growth = growth[get_host_cause(aligned, content.file, part)]
                    part_growth.file_bytes += sign * size
                    part_growth.data.parts[part.value] = (
                        part_growth.data.parts.get(part.value, 0) + sign * size
                    )
                if content.file is not None or is_equal:
                    for part, compressed_size in content.package_parts.items():
                        cause = (
                            CauseKind.COMPRESSION
                            if is_equal
                            else get_host_cause(aligned, content.file, part)
                        )
                        growth[cause].package_bytes += sign * compressed_size
                        growth[cause].is_estimate |= content.file is not None
                        remaining_bytes -= sign * compressed_size
        for cause in (CauseKind.HOST_SYMBOLS, CauseKind.HOST_DEBUG):
            if not growth[cause].file_bytes:  # its compressed size changed only with its neighbors'
                growth[CauseKind.HOST].package_bytes += growth.pop(cause).package_bytes
        is_exact = old.file_tree.has_exact_members and new.file_tree.has_exact_members
        data = CauseData(files=self._list_other_file_changes())
        return growth | {CauseKind.OTHER_FILES: HostGrowth(0, remaining_bytes, not is_exact, data)}

    def _list_other_file_changes(self) -> list[OtherFileChange]:
        changes = []
        for pair in self._pairs:
            old, new = (None if file is None or file.file_indices else file for file in pair)
            if old and new:
                if not _has_same_content(old, new) and old.package_bytes != new.package_bytes:
                    delta = new.package_bytes - old.package_bytes
                    changes.append(OtherFileChange(new.name, "changed", delta))
            elif old:
                changes.append(OtherFileChange(old.name, "removed", -old.package_bytes))
            elif new:
                changes.append(OtherFileChange(new.name, "added", new.package_bytes))
        return sorted(changes, key=lambda change: -abs(change.package_bytes))


def _to_file_records(files: list[FileNode]) -> list[File]:
    return [File(file.name, file.bytes, file.package) for file in files]


def _has_same_content(old: FileNode, new: FileNode) -> bool:
    """Compare by size and checksum. A tarball's text files have no checksum."""
    return (old.bytes, old.checksum) == (new.bytes, new.checksum)
