"""Format the message of each setting and cause, from its data alone."""

import re
from collections.abc import Iterator

from cubinsize.arrays import group_pairs
from cubinsize.commands.diff.results import (
    COMPRESSION,
    TOOLKIT,
    CauseData,
    CauseKind,
    OtherFileChange,
    SettingData,
    TargetChange,
    TemplateChange,
)
from cubinsize.file_names import get_base_name
from cubinsize.model.architecture import parse_architecture
from cubinsize.model.contents import HostPart
from cubinsize.model.definitions import format_location_suffix
from cubinsize.model.metrics import RESOURCES
from cubinsize.pairing.functions import get_unqualified_name
from cubinsize.query.shared_argument import format_shared_argument_clause
from cubinsize.text import (
    Name,
    Sentence,
    format_count,
    format_list,
    format_names,
    format_percentage,
    format_size,
    get_text_if,
    join_text,
)

NOTED_RESOURCES = ("registers", "stack_bytes", "shared_bytes", "spills", "max_threads")
RESOURCES_BY_IMPORTANCE = ("spills", "stack_bytes", "registers", "shared_bytes", "max_threads")

_MAX_NAMED_OPERATIONS = 8
_NOTABLE_BYTES = 1000
_NOTABLE_HOST_BYTES = 100_000
_MAX_FILES = 3
_MAX_NAME_LIST_LENGTH = 70
_DEFAULT_MESSAGES = {
    CauseKind.DEBUG_INFO: "device debug data",
    CauseKind.RELOCATABLE: "relocatable device code",
    CauseKind.COMPRESSION_RATIO: "a different compression ratio in the changed images",
    CauseKind.HOST: "host code and data",
    CauseKind.HOST_SYMBOLS: "host symbol tables",
    CauseKind.HOST_DEBUG: "host debug data",
}
_DEFAULT_OTHER_MESSAGE = "names, tables, global data and padding"


def format_setting_message(setting: SettingData) -> str:
    if setting.has_moved:
        return f"{setting.name} is now on for other source files"
    if setting.equal_images:
        percentage = format_percentage(*reversed(setting.equal_images))
        noun = "images" if setting.name == COMPRESSION else "files"
        return (
            f"{setting.name} is {setting.new}: unchanged {noun} are {percentage} of their old size"
        )
    lists = {"added": setting.added, "dropped": setting.dropped}
    if setting.name == TOOLKIT and "," in setting.old + setting.new:
        old, new = ({*versions.split(", ")} for versions in (setting.old, setting.new))
        lists = {"added": sorted(new - old), "dropped": sorted(old - new)}
    if changes := [f"{verb} {format_list(items, 5)}" for verb, items in lists.items() if items]:
        return f"{setting.name}: {'; '.join(changes)}"
    return f"{setting.name} is now {setting.new} (was {setting.old})"


def format_cause_messages(
    cause: CauseKind, data: CauseData, uncompressed_growth: int
) -> tuple[Sentence, list[Sentence]]:
    """Return (one short sentence without a final period, details) for `cause`."""
    details = [*map(format_template_change, data.costliest), *_format_data_growth(data)]
    match cause:
        case CauseKind.ARCHITECTURES | CauseKind.PTX:
            return _format_target_changes(data.targets), []
        case CauseKind.LIBRARIES:
            return _format_libraries(data.added_libraries, data.removed_libraries), []
        case CauseKind.COPIES:
            direction = "more" if data.copies >= 0 else "fewer"
            instances = format_count(abs(data.copies), f"{direction} instance")
            kernels = format_count(data.kernels, "existing kernel")
            return Sentence(t"{instances} of {kernels}, in {_format_templates(data.templates)}"), []
        case CauseKind.OTHER_FILES:
            return _format_other_files(data.files)
        case CauseKind.HOST:
            name_growth = data.parts.get(HostPart.KERNEL_NAMES, 0)
            note = get_text_if(abs(name_growth) >= _NOTABLE_HOST_BYTES, ", including kernel names")
            return Sentence(_DEFAULT_MESSAGES[cause] + note), []
        case CauseKind.OTHER:
            for description, growth in _get_data_growth(data).items():
                if abs(growth) >= max(_NOTABLE_BYTES, abs(uncompressed_growth) / 2):
                    return Sentence(description), details
        case CauseKind.CHANGED_KERNELS if data.compiler_changes:
            return _format_compiler_changes(data), details
        case CauseKind.NEW_KERNELS | CauseKind.REMOVED_KERNELS | CauseKind.CHANGED_KERNELS if (
            data.costliest
        ):
            largest = data.costliest[0]
            if len(data.templates) == 1:
                # The cause includes the tables of the kernel's images, unlike `largest.bytes`.
                is_one_new = largest.kernel and largest.status == "added"
                return describe_template_change(
                    largest, uncompressed_growth if is_one_new else 0
                ), []
            return Sentence(
                t"{_format_change_counts(data, largest.status, 'kernel')} in "
                t"{_format_templates(data.templates)}"
                t"{_format_netted_count(data.netted, largest.status)}"
            ), details
    description = (
        data.setting.message
        if data.setting
        else _DEFAULT_MESSAGES.get(cause, _DEFAULT_OTHER_MESSAGE)
    )
    effect = get_text_if(data.kernels, f", which changes {format_count(data.kernels, 'kernel')}")
    return Sentence(description + effect), details


def _format_templates(templates: list[str]) -> Sentence:
    noun = " templates" if templates[3:] else get_text_if(templates[2:], " template")
    return Sentence(t"{format_names(map(get_unqualified_name, templates), 2)}{noun}")


def _format_compiler_changes(data: CauseData) -> Sentence:
    toolkit = "another toolkit"
    if data.setting and "," not in data.setting.old + data.setting.new:
        toolkit = f"toolkit {data.setting.new} (was {data.setting.old})"
    is_partial = data.compiler_changes < data.kernels + data.device_functions
    part = get_text_if(is_partial, f", {data.compiler_changes:,} of them")
    return Sentence(t"{_format_change_counts(data, 'changed', 'kernel')}{part} with {toolkit}")


def _format_libraries(added: list[str], removed: list[str]) -> Sentence:
    """Name the libraries. Among three or more, a common prefix and extension are omitted."""
    names = [*map(get_base_name, (*added, *removed))]
    label = "library" if len(names) == 1 else "libraries"
    prefix = re.match(r".*[_-]", names[0])
    if len(names) > 2 and prefix and all(name.startswith(prefix[0]) for name in names):
        names = [name[prefix.end() :].removesuffix(".so").removesuffix(".dll") for name in names]
    max_names = 3 if sum(map(len, names[:6])) <= _MAX_NAME_LIST_LENGTH else 1
    groups = {"added": names[: len(added)], "removed": names[len(added) :]}
    clauses = (
        t"{format_names(group, max_names)} {verb}" for verb, group in groups.items() if group
    )
    return Sentence(t"{label}: {join_text(clauses, ', ')}")


def _format_other_files(files: list[OtherFileChange]) -> tuple[Sentence, list[Sentence]]:
    if not files:
        return Sentence("the package's own headers"), []
    largest = files[0]
    details = [
        Sentence(
            t"{Name(get_base_name(file.name))}: {file.status}, "
            t"{format_size(file.package_bytes, signed=True)}"
        )
        for file in files[:_MAX_FILES]
        if abs(file.package_bytes) >= max(abs(largest.package_bytes) // 10, 1)
    ]
    verb: str = largest.status
    if verb == "changed":
        verb = "grew" if largest.package_bytes > 0 else "shrank"
    return Sentence(
        t"{format_count(len(files), 'file')} without CUDA code{', chiefly' if files[1:] else ':'} "
        t"{Name(get_base_name(largest.name))} ({verb})"
    ), details


def _format_netted_count(count: int, status: str) -> str:
    return get_text_if(count, f", net of {count:,} {'removed' if status == 'added' else 'new'}")


def _format_target_changes(targets: list[TargetChange]) -> Sentence:
    clauses = []
    for status, archs in group_pairs((target.status, target.arch) for target in targets).items():
        names = format_list(sorted(archs, key=parse_architecture), 3)
        is_opaque = status == "added" and any(parse_architecture(arch).is_ir for arch in archs)
        clauses.append(
            f"{status} kernels built for {names}"
            if status in ("more", "fewer")
            else f"{names} {status}{get_text_if(is_opaque, ' (IR kernels cannot be read)')}"
        )
    return join_text(clauses, "; ")


def _get_data_growth(data: CauseData) -> dict[str, int]:
    return {
        "__device__ and __constant__ data": data.data_bytes,
        "IR, whose kernels cannot be read": data.ir_bytes,
    }


def _format_data_growth(data: CauseData) -> Iterator[Sentence]:
    for description, growth in _get_data_growth(data).items():
        if abs(growth) >= _NOTABLE_BYTES:
            yield Sentence(t"{description}: {format_size(growth, signed=True)} uncompressed")


def format_template_change(change: TemplateChange) -> Sentence:
    return describe_template_change(change, change.bytes)


def describe_template_change(change: TemplateChange, uncompressed_growth: int = 0) -> Sentence:
    """Describe `change` with its most important resource, and `uncompressed_growth` if nonzero."""
    location = format_location_suffix(change.definition)
    if change.kernel:
        source = Sentence(t" in {Name(change.defined_in)}") if change.defined_in else ""
        predicate = {"added": "is new", "removed": "was removed"}.get(change.status, "changed")
        clause = t"{Name(change.kernel)}{source}{location} {predicate}"
    else:
        verb = {"added": "has", "removed": "lost"}.get(change.status, "changed in")
        counts = _format_change_counts(change, change.status, "instantiation")
        clause = (
            t"{Name(get_unqualified_name(change.template))} {verb} "
            t"{counts.removesuffix(f' {change.status}')}{_format_common_property(change)}{location}"
        )
    size = f", {format_size(uncompressed_growth, signed=True)} uncompressed"
    size += get_text_if(uncompressed_growth != change.bytes, " with its images' tables")
    note = next(_format_resource_changes(change), "")
    return Sentence(
        t"{clause}{_format_netted_count(change.netted, change.status)}"
        t"{get_text_if(uncompressed_growth, size)}{note and '; '}{note}"
    )


def format_resource_change(name: str, old: int | None, new: int | None, arch: str) -> str:
    metric = RESOURCES[name]
    unit = get_text_if(metric.unit != "count", " B")
    return f"{metric.noun} {old:,} -> {new:,}{unit} on {arch}"


def _format_change_counts(data: CauseData | TemplateChange, status: str, noun: str) -> str:
    new = get_text_if(status == "added", "new ")
    counts = {noun: data.kernels, "device function": data.device_functions}
    parts = [format_count(count, new + label) for label, count in counts.items() if count]
    return " and ".join(parts) + get_text_if(not new, f" {status}")


def _format_common_property(change: TemplateChange) -> Sentence:
    if len(change.operations) > _MAX_NAMED_OPERATIONS:
        return Sentence(" across many operations")
    if change.operations:
        leaves = format_names((operation.rpartition("::")[2] for operation in change.operations), 2)
        return Sentence(t"{', mostly for ' if change.operations_are_sampled else ' for '}{leaves}")
    return format_shared_argument_clause(change.argument)


def _format_resource_changes(change: TemplateChange) -> Iterator[str]:
    if change.spilling == change.kernels + change.device_functions:
        yield "it spills" if change.kernel else "all spill"
    elif change.spilling:
        yield f"spills in {change.spilling:,}"
    for name in RESOURCES_BY_IMPORTANCE:
        if values := change.resources.get(name):
            yield format_resource_change(name, **values, arch=change.resource_archs[name])
        elif count := change.resources_grew.get(name):
            direction = "more" if RESOURCES[name].regression_sign > 0 else "fewer"
            yield f"{direction} {RESOURCES[name].noun} in {count:,}"
