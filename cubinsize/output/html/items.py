"""The leaves of the treemap: functions, and the kinds of bytes that are in no function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cubinsize.arrays import Bools, Ints, list_unique
from cubinsize.model.catalog import factorize_labels
from cubinsize.model.rows import NONE
from cubinsize.names.parser import ANONYMOUS, parse_name
from cubinsize.output.views.cells import format_group_key
from cubinsize.text import escape_unprintable

PageData = dict[str, object]
ItemKind = Literal["kernel", "function", "other"]

# Pseudo-templates for the items that are not functions.
NO_KERNEL = format_group_key("template", None)
HOST = "(host code and data)"
OTHER_FILES = "(other files)"
COMPRESSION_RESIDUAL = "(compression and the rest)"


class TreemapItem(NamedTuple):
    name: str
    template: str
    kind: ItemKind = "other"
    operation: str | None = None  # for other files, their kind


@dataclass
class TreemapItems:
    """All items. Functions come first, at their own indices."""

    functions: list[TreemapItem]
    others: dict[TreemapItem, int] = field(default_factory=dict)

    def get_index(self, name: str, template: str, operation: str | None = None) -> int:
        item = TreemapItem(name, template, "other", operation)
        return self.others.setdefault(item, len(self.functions) + len(self.others))

    def build_columns(self) -> tuple[PageData, dict[str, list[str]]]:
        """Return (each item's keys, the labels that those keys index)."""
        items = [*self.functions, *self.others]
        template, templates = factorize_labels(item.template for item in items)
        namespaces = {name: _get_namespace(name) for name in templates}
        namespace, namespace_labels = _factorize_optional(
            [namespaces[item.template] for item in items]
        )
        operation, operations = _factorize_optional([item.operation for item in items])
        name, _ = factorize_labels(item.name for item in items)
        keys: PageData = {
            "template": template.tolist(),
            "namespace": namespace,
            "operation": operation,
            "name": name.tolist(),
            "kind": [item.kind for item in items],
        }
        labels = {"template": templates, "namespace": namespace_labels, "operation": operations}
        return keys, labels | {"item": [item.name for item in items]}


def build_function_items(
    names: Sequence[str],
    templates: Sequence[str],
    is_kernel: Bools,
    selected: Ints,
    get_operation: Callable[[int], str | None],
) -> TreemapItems:
    """Build an item per function. Those outside `selected` are left blank."""
    functions = [TreemapItem("", "")] * len(names)
    for index in list_unique(selected[selected != NONE]):
        name, template = names[index], templates[index]
        operation = get_operation(index) if is_kernel[index] else None
        kind: ItemKind = "kernel" if is_kernel[index] else "function"
        functions[index] = TreemapItem(
            name, template, kind, None if operation == template else operation
        )
    return TreemapItems(functions)


def escape_labels(labels: dict[str, list[str]]) -> dict[str, list[str]]:
    return {key: [*map(escape_unprintable, values)] for key, values in labels.items()}


def _get_namespace(template: str) -> str | None:
    """Return the namespace of `template` without anonymous ones, or None if it is global."""
    scopes = parse_name(template).scopes[:-1]
    return "::".join(scope.name for scope in scopes if scope.name != ANONYMOUS) or None


def _factorize_optional(labels: Sequence[str | None]) -> tuple[list[int], list[str]]:
    codes, unique = factorize_labels([None, *labels])
    return (codes[1:] + NONE).tolist(), [label for label in unique if label is not None]
