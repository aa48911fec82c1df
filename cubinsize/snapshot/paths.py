"""Removal of the build machine's directories from the paths in a snapshot."""

from copy import replace

from cubinsize.file_names import get_base_name
from cubinsize.model.contents import FileContents
from cubinsize.model.snapshot import File, Image, Snapshot
from cubinsize.names.paths import RootFinder, is_external, shorten_paths


def shorten_snapshot_paths(snapshot: Snapshot, get_root: RootFinder | None = None) -> Snapshot:
    """Rename files, packages and archives. `File.directory` keeps the prefix that is removed."""
    contents = snapshot.contents or []
    inputs = [file.input_path for file in snapshot.files]
    content_inputs = [
        content.package or content.name if content.file is None else inputs[content.file]
        for content in contents
    ]
    package_names = [package.name for package in snapshot.packages]
    short_inputs = shorten_paths([*inputs, *content_inputs, *package_names], get_root)
    members = [file.member for file in snapshot.files if file.member]
    entries: list[File | FileContents] = [*snapshot.files, *contents]
    members += [entry.name.removeprefix(f"{entry.package}/") for entry in entries if entry.package]
    short_members = shorten_paths(filter(is_external, members))

    def rename(name: str, input_path: str, member: str | None = None) -> str:
        if not name.startswith(input_path):
            return name
        inner = name.removeprefix(input_path)
        if inner.startswith("/") and inner[1:] in short_members:
            inner = f"/{short_members[inner[1:]]}"
        if member in short_members:
            inner = inner.replace(f"({member})", f"({short_members[member]})")
        return short_inputs[input_path] + inner

    files = [
        replace(
            file,
            name=rename(file.name, path, file.member),
            package=file.package and rename(file.package, path),
            archive=file.archive and rename(file.archive, path),
            member=file.member and short_members.get(file.member, file.member),
            directory=file.directory + path.removesuffix(short_inputs[path]),
        )
        for file, path in zip(snapshot.files, inputs, strict=True)
    ]
    renamed_contents = [
        replace(
            content,
            name=rename(content.name, path) if content.file is None else files[content.file].name,
            package=content.package and rename(content.package, path),
        )
        for content, path in zip(contents, content_inputs, strict=True)
    ]
    return replace(
        snapshot,
        packages=[
            replace(package, name=short_inputs[package.name]) for package in snapshot.packages
        ],
        files=files,
        images=[*map(_shorten_source_paths, snapshot.images)],
        contents=None if snapshot.contents is None else renamed_contents,
    )


def _shorten_source_paths(image: Image) -> Image:
    """Reduce the source paths of `image` to the base names that identify translation units."""
    identifier = get_base_name(image.identifier)
    file_symbol = image.file_symbol and get_base_name(image.file_symbol)
    if (identifier, file_symbol) == (image.identifier, image.file_symbol):
        return image
    return replace(image, identifier=identifier, file_symbol=file_symbol)
