"""The files of a snapshot as they are shipped, derived from its stored records."""

from dataclasses import dataclass, field

from cubinsize.model.contents import FileContents
from cubinsize.model.snapshot import Snapshot


@dataclass
class FileNode:
    """A shipped file. A static archive is one node, which includes all its members."""

    name: str
    package: str | None
    checksum: int | None = None
    is_link_input: bool = False
    bytes: int = 0
    package_bytes: int = 0  # its compressed size
    file_indices: list[int] = field(default_factory=list)  # into `Snapshot.files`


class FileTree:
    """Groups `File` and `FileContents` records into nodes. Get one from `Snapshot.file_tree`."""

    def __init__(self, snapshot: Snapshot) -> None:
        # A loose binary without device code is not shipped: only a link would include it.
        self.shipped_contents: list[FileContents] = [
            content
            for content in snapshot.contents or ()
            if content.file is not None or content.package
        ]
        # A zip records each member's compressed size, and a compressed tarball does not.
        self.has_exact_members = all(package.has_exact_members for package in snapshot.packages)

        nodes: dict[str, FileNode] = {}
        self.node_by_file: list[FileNode] = []  # parallel to `Snapshot.files`
        for index, file in enumerate(snapshot.files):
            node = nodes.setdefault(file.shipped_name, FileNode(file.shipped_name, file.package))
            node.bytes += file.bytes
            node.file_indices.append(index)
            self.node_by_file.append(node)
        for image in snapshot.images if snapshot.packages else ():
            self.node_by_file[image.file].package_bytes += image.package_bytes

        shipped: dict[str, FileNode] = {}
        for content in self.shipped_contents:
            if content.file is None:
                node = nodes.setdefault(content.name, FileNode(content.name, content.package))
                node.bytes += sum(content.parts.values())
            else:
                node = self.node_by_file[content.file]
            node.package_bytes += sum(content.package_parts.values())
            if node.name not in shipped:  # an archive's record precedes those of its members
                node.checksum, node.is_link_input = content.checksum, content.is_link_input
                shipped[node.name] = node
        # Also those without device code. Empty if the snapshot does not record its contents.
        self.shipped_files = list(shipped.values())
