"""Assembly of located fatbins and worker results into a Snapshot."""

from collections.abc import Iterator
from copy import replace

import numpy as np

from cubinsize.arrays import (
    Ints,
    distribute_by_weight,
    factorize_columns,
    look_up,
    look_up_flag,
    to_ints,
)
from cubinsize.images.locate import FatbinLocation
from cubinsize.images.payload import Payload
from cubinsize.inputs.kinds import FileKind
from cubinsize.inputs.walk import BinaryFile, FileEntry
from cubinsize.measuring.batch import BatchResult, PayloadJob
from cubinsize.measuring.contents import ParsedBinary, add_contents
from cubinsize.measuring.link_inputs import mark_link_inputs
from cubinsize.model.rows import (
    NONE,
    Category,
    ImageBuildInfo,
    Rows,
    SymbolInterner,
    make_zero_sizes,
)
from cubinsize.model.snapshot import CONTAINERS, File, Image, Package, Snapshot
from cubinsize.model.unit_ids import DEVICE_LINK_FILE
from cubinsize.names.demangle import TimeLimit
from cubinsize.names.stable import decode_symbol, get_stable_name, has_unit_id
lazy from cubinsize.host.reachability.analysis import KernelReachability
lazy from cubinsize.measuring.reachability import add_reachability

_NamedSymbol = tuple[str, str, str]  # a symbol, its name and its template


class SymbolNamer:
    """Indexes and names each symbol once, for all the builds of a run."""

    def __init__(self) -> None:
        self._indices = SymbolInterner()
        self._time_limit = TimeLimit()
        self.entries: list[_NamedSymbol] = []

    def intern_symbols(self, result: BatchResult) -> list[int]:
        """Return the index of each symbol in `result`, and demangle the new ones."""
        kernels = set(result.rows.symbol[result.rows.is_kernel].tolist())
        indices = [self._indices[symbol] for symbol in result.symbols]
        with self._time_limit.activate():
            for batch_index, index in enumerate(indices):
                if index == len(self.entries):
                    symbol = decode_symbol(result.symbols[batch_index])
                    self.entries.append(
                        (symbol, *get_stable_name(symbol, is_kernel=batch_index in kernels))
                    )
        return indices


class SnapshotBuilder:
    """Call `create_jobs` for each fatbin, `add_result` for each batch, and then `build`."""

    def __init__(self, namer: SymbolNamer) -> None:
        self._namer = namer
        self._binaries: dict[str, ParsedBinary] = {}  # by name, including those without device code
        # Each fatbin's location and jobs, by file name.
        self._fatbins: dict[str, list[tuple[FatbinLocation, list[PayloadJob]]]] = {}
        self._image_count = 0  # images are indexed in discovery order until `build` sorts them
        self._builds: dict[int, ImageBuildInfo] = {}
        self._rows: list[Rows] = []
        self._calls: list[Ints] = []
        self._reachability: dict[str, KernelReachability] = {}

    def create_jobs(self, location: FatbinLocation, *, reads_host: bool) -> list[PayloadJob]:
        binary, fatbin, name = location.binary, location.fatbin, location.binary.entry.name
        if name not in self._binaries:
            self._binaries[name] = ParsedBinary(binary, location.host, [])
        if not fatbin.payloads:
            return []  # all its architectures were pruned; its header counts as host bytes
        self._binaries[name].fatbins.append(fatbin)
        jobs: list[PayloadJob] = []
        for payload in fatbin.payloads:
            is_host_job = reads_host and name not in self._fatbins and not jobs
            jobs.append(PayloadJob(name, binary.region, payload, self._image_count, is_host_job))
            self._image_count += len(payload.images)
        self._fatbins.setdefault(name, []).append((location, jobs))
        return jobs

    @property
    def progress(self) -> tuple[int, int]:
        """The number of images measured, and the number discovered so far."""
        return len(self._builds), self._image_count

    def add_result(self, jobs: list[PayloadJob], result: BatchResult) -> None:
        """Record `result` for `jobs`. It may come from identical jobs of another build."""
        indices = _get_image_indices(jobs)
        self._builds.update(zip(indices, result.builds, strict=True))
        image, symbol = to_ints(indices), self._namer.intern_symbols(result)
        rows, calls = result.rows, result.calls
        self._rows.append(
            replace(rows, image=image[rows.image], symbol=look_up(symbol, rows.symbol))
        )
        self._calls.append(np.hstack([image[calls[:, :1]], look_up(symbol, calls[:, 1:])]))
        self._reachability |= result.reachability

    def build(
        self, entries: list[FileEntry], skipped_file_count: int
    ) -> tuple[Snapshot, list[PayloadJob]]:
        """Return the snapshot, and the jobs in the order of its images."""
        order = {entry.name: index for index, entry in enumerate(entries)}
        binaries = [self._binaries[name] for name in sorted(self._fatbins, key=order.__getitem__)]
        jobs: list[PayloadJob] = []
        images: list[Image] = []
        containers: list[Image] = []
        awaiting_link: set[int] = set()
        for file, (binary, _, fatbins) in enumerate(binaries):
            for position, (location, fatbin_jobs) in enumerate(self._fatbins[binary.entry.name], 1):
                start = len(images)
                jobs += fatbin_jobs
                images += _create_images(
                    location, file, position, map(self._builds.pop, _get_image_indices(fatbin_jobs))
                )
                awaiting_link.update(
                    range(start, len(images)) if location.fatbin.awaits_link else ()
                )
            if size := sum(fatbin.header_bytes for fatbin in fatbins):
                containers.append(Image(file, 0, CONTAINERS, None, 0, 0, size))
        indices = np.arange(len(containers)) + len(images)
        images += containers
        rows, calls, used_symbols = self._sort_results(
            jobs, Rows.create(indices, make_zero_sizes(len(containers)))
        )
        symbols, names, templates = (
            [named_symbol[field_index] for named_symbol in used_symbols] for field_index in range(3)
        )
        rows.sizes[rows.symbol == NONE, Category.FATBIN] = [image.overhead for image in images]
        has_id = look_up_flag(map(has_unit_id, symbols), rows.symbol)
        rows = replace(rows, is_internal=rows.is_internal | has_id)

        packages = dict.fromkeys(binary.entry.package for binary, *_ in binaries)
        snapshot = Snapshot(
            packages=[Package(package.name, package.size) for package in packages if package],
            files=_create_files([parsed.binary for parsed in binaries]),
            images=images,
            rows=rows,
            calls=calls,
            symbols=symbols,
            names=names,
            templates=templates,
            skipped_file_count=skipped_file_count,
        )
        snapshot = add_contents(snapshot, entries, self._binaries)
        snapshot = mark_link_inputs(snapshot, [parsed.host for parsed in binaries], awaiting_link)
        if self._reachability:
            snapshot = add_reachability(snapshot, self._reachability)
        return snapshot, jobs

    def _sort_results(
        self, jobs: list[PayloadJob], container_rows: Rows
    ) -> tuple[Rows, Ints, list[_NamedSymbol]]:
        """Return the rows, calls and symbols in an order that is independent of scheduling."""
        rows, calls = Rows.concatenate([*self._rows, container_rows]), np.concatenate(self._calls)
        self._rows.clear()
        image = np.append(to_ints(_get_image_indices(jobs)).argsort(), container_rows.image)
        rows = replace(rows, image=image[rows.image])
        calls[:, 0] = image[calls[:, 0]]
        if (np.diff(rows.image) < 0).any():  # sorting copies every column
            rows = rows.take(rows.image.argsort(kind="stable"))
        calls = calls[calls[:, 0].argsort(kind="stable")]
        symbol_references = np.append(rows.symbol[rows.symbol != NONE], calls[:, 2])
        used_indices = symbol_references[np.sort(factorize_columns(symbol_references)[1])]
        new_indices = np.full(len(self._namer.entries), NONE)
        new_indices[used_indices] = np.arange(len(used_indices))
        calls[:, 1:] = look_up(new_indices, calls[:, 1:])
        rows = replace(rows, symbol=look_up(new_indices, rows.symbol))
        return rows, calls, [self._namer.entries[index] for index in used_indices.tolist()]


def _get_image_indices(jobs: list[PayloadJob]) -> list[int]:
    return [job.first_image + offset for job in jobs for offset in range(len(job.payload.images))]


def _create_images(
    location: FatbinLocation, file: int, position: int, builds: Iterator[ImageBuildInfo]
) -> Iterator[Image]:
    fatbin, is_unregistered = location.fatbin, _is_outside_fatbin_sections(location)
    file_symbol = location.host.file_symbols.get(fatbin.offset)
    for payload in fatbin.payloads:
        overhead = payload.overhead  # attributed to the first image of a shared stream
        for part, stored in zip(payload.images, _split_stored_size(payload), strict=True):
            build = next(builds)
            is_relocatable = build.is_relocatable or "--compile-only" in part.options
            yield Image(
                file=file,
                fatbin=position,
                kind=part.kind,
                arch=part.arch or build.arch,
                bytes=part.size,
                stored_bytes=stored,
                overhead=overhead,
                offset=payload.offset,
                codec=payload.codec,
                shares_stream=len(payload.images) > 1,
                toolkit=build.toolkit,
                debug=build.debug,
                is_relocatable=is_relocatable or fatbin.awaits_link,
                is_linked=build.is_linked or file_symbol == DEVICE_LINK_FILE,
                is_application_loaded=part.arch is None or is_unregistered,
                ptx_version=build.ptx_version,
                identifier=part.identifier,
                unit_id=build.unit_id,
                file_symbol=file_symbol,
                virtual_capability=build.virtual_capability,
                link_interface=build.link_interface,
            )
            overhead = 0


def _create_files(binaries: list[BinaryFile]) -> list[File]:
    files = []
    archives: dict[str, File] = {}  # the remainder of each, without its members in `binaries`
    for entry, _, region in binaries:
        package = entry.package.name if entry.package else None
        archive = entry.archive.name if entry.archive else None
        files.append(
            File(entry.name, region.size, package, entry.compressed_size, archive, entry.member)
        )
        if archive_entry := entry.archive:
            remainder = archives.get(archive_entry.name) or File(
                archive_entry.name,
                archive_entry.size,
                package,
                archive_entry.compressed_size,
                archive_entry.name,
            )
            archives[archive_entry.name] = replace(remainder, bytes=remainder.bytes - region.size)
    return [*files, *archives.values()]


def _is_outside_fatbin_sections(location: FatbinLocation) -> bool:
    """Test whether a fatbin is outside the sections whose fatbins the CUDA runtime registers."""
    host, offset = location.host, location.fatbin.offset
    if location.binary.kind is FileKind.FATBIN or not host.has_section_table:
        return False
    return not any(0 <= offset - section.offset < section.size for section in host.sections)


def _split_stored_size(payload: Payload) -> list[int]:
    """Split the stored size of `payload` among its images, in proportion to uncompressed size."""
    if len(payload.images) == 1:
        return [payload.size]
    sizes = to_ints([part.size for part in payload.images])
    shares: list[int] = distribute_by_weight(
        to_ints([payload.size]), np.zeros_like(sizes), sizes
    ).tolist()
    return shares
