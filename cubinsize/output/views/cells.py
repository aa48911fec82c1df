"""Format values as table cells."""

from cubinsize.constants import FUNCTION_GROUP_KEYS
from cubinsize.file_names import shorten_file_name
from cubinsize.model.metrics import METRICS, Qualifier
from cubinsize.model.snapshot import Snapshot
from cubinsize.text import Name, Sentence, get_text_if

NO_VALUE = "-"  # unknown, or nothing to measure

TITLES = {name: metric.title for name, metric in METRICS.items()}


def format_metric(
    metric: str, value: int | None, mark: Qualifier | None = None, *, signed: bool = False
) -> str:
    return NO_VALUE if value is None else METRICS[metric].format_value(value, mark, signed=signed)


def format_metric_with_unit(metric: str, value: int | None, mark: Qualifier | None = None) -> str:
    """Format a cell whose column title does not name the unit."""
    is_byte_count = value is not None and METRICS[metric].unit == "exact-size"
    return format_metric(metric, value, mark) + get_text_if(is_byte_count, " B")


def get_estimate_mark(is_estimate: bool) -> Qualifier | None:
    return "estimate" if is_estimate else None


def format_instruction_class(name: str) -> str:
    return name.replace("_", " ").replace("fp", "FP")


def format_function_name(name: str, defined_in: str | None, *, is_kernel: bool = True) -> Sentence:
    source = Sentence(t" in {Name(defined_in)}") if defined_in else ""
    return Sentence(t"{Name(name)}{source}{get_text_if(not is_kernel, ' (device)')}")


def format_group_key(key: str, label: str | None) -> str:
    if label is not None:
        return label if key in ("arch", "category") else Name(label)
    return "(not in any kernel)" if key in FUNCTION_GROUP_KEYS else "(fatbin headers)"


def format_subject(snapshot: Snapshot) -> str:
    """Return a short name for the inputs of `snapshot`."""
    containers = {file.package or file.archive or file.name for file in snapshot.files}
    return (
        Name(shorten_file_name(containers.pop()))
        if len(containers) == 1
        else f"{len(containers):,} files"
    )
