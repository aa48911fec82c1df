"""The data that the page's script renders: the cells, their labels, and the selectable subsets."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cubinsize.arrays import Ints, list_unique
from cubinsize.commands.diff.command import Diff
from cubinsize.commands.diff.results import CauseKind
from cubinsize.commands.report import Report
from cubinsize.findings.finding import Finding
from cubinsize.findings.registry import DETECTORS
from cubinsize.model.metrics import METRICS, RESOURCES
from cubinsize.model.rows import NONE, Category
from cubinsize.model.snapshot import Snapshot
from cubinsize.output.html.cells import Columns, build_report_cells, strip_package_name
from cubinsize.output.html.changes import build_diff_cells
from cubinsize.output.html.costs import analyze_templates
from cubinsize.output.html.items import PageData, TreemapItems, build_function_items, escape_labels
from cubinsize.output.views import diff_mix
from cubinsize.text import escape_unprintable, get_items_if

_SUMS = ("bytes", "instructions", "copies")
_REPORT_RESOURCES = ("registers", "stack_bytes", "shared_bytes", "spills", "max_threads")
_FAILURES = {"missing": "no code on", "stubs": "a stub on"}


@dataclass(frozen=True)
class Subset:
    """A selection that the page can be filtered to: some items, or the cells of a cause."""

    title: str
    items: list[int] | None = None
    cause: CauseKind | None = None
    metric: str = ""  # the column that it concerns
    counts_names: bool = False  # counts kernels with the same name once


def build_report_data(report: Report) -> PageData:
    snapshot, catalog = report.snapshot, report.snapshot.catalog
    templates = [
        catalog.template.labels[template] for template in catalog.template_by_function.tolist()
    ]
    selected = catalog.function.by_row[report.selection]
    costs, operations = analyze_templates(snapshot, report.selection, templates, report.workers)
    items = build_function_items(
        catalog.function.labels, templates, catalog.is_kernel, selected, operations.get
    )

    subsets = {
        finding.id: _make_finding_subset(finding, snapshot, *catalog.function)
        for finding in report.findings
    }
    for gpu, kind, functions in report.gpus.iter_failing_functions():
        subsets[f"{kind}-{gpu}"] = Subset(f"{_FAILURES[kind]} {gpu}", functions)
    metrics = _list_metrics(_REPORT_RESOURCES, report.findings)
    by_category = "category" in report.by
    cells = build_report_cells(snapshot, report.selection, items, metrics, by_category=by_category)
    labels = {"source": catalog.source.labels, "arch": catalog.arch.labels}
    labels["file"] = [strip_package_name(snapshot, name) for name in catalog.file.labels]
    areas = _list_area_metrics(has_package=snapshot.is_packaged)
    return {
        **_build_common_data(
            cells, items, labels, report.by, areas, [*metrics, "max_instructions"]
        ),
        "metric": report.sort if report.is_sorted and report.sort in areas else areas[0],
        "sets": subsets,
        "costs": costs,
    }


def build_diff_data(diff: Diff) -> PageData:
    alignment = diff.alignment
    new = diff.new, alignment.new.function, alignment.new_name
    subsets = {finding.id: _make_finding_subset(finding, *new) for finding in diff.new_findings}
    for gpu in (change for change in diff.gpus if change.lost):
        subsets[f"lost-{gpu.gpu}"] = Subset(
            f"lost on {gpu.gpu}", _find_indices(gpu.lost, alignment.new_name)
        )
    changes = dict(_iter_function_changes(diff))
    required_items = [
        *changes,
        *(index for subset in subsets.values() for index in subset.items or ()),
    ]
    metrics = _list_metrics(RESOURCES, diff.new_findings)
    cells, items, labels, statuses = build_diff_cells(diff, required_items, metrics)
    subsets |= {f"cause-{kind.label}": Subset(kind.label, cause=kind) for kind in CauseKind}

    areas = _list_area_metrics(
        has_package=any(cause.package_bytes is not None for cause in diff.causes)
    )
    visible = {item.template for item in items.functions if item.name}
    return {
        **_build_common_data(cells, items, labels, diff.by, areas, metrics),
        "metric": areas[0],
        "sets": subsets,
        "costs": analyze_templates(diff.new, alignment.new.selected, visible, workers=1).costs,
        "changes": changes | {item: {"status": status} for item, status in statuses.items()},
    }


def _list_area_metrics(*, has_package: bool) -> list[str]:
    return [*get_items_if(has_package, "package_bytes"), "stored_bytes", "bytes", "instructions"]


def _list_metrics(resources: Collection[str], findings: Sequence[Finding]) -> list[str]:
    finding_metrics = filter(None, (DETECTORS[finding.id].metric for finding in findings))
    return [*dict.fromkeys([*_SUMS, *resources, *finding_metrics])]


def _build_common_data(
    cells: Columns,
    items: TreemapItems,
    labels: dict[str, list[str]],
    by: Sequence[str],
    areas: Sequence[str],
    metrics: Sequence[str],
) -> PageData:
    views = ["namespace", "template", "operation", "source", "arch"]
    views += get_items_if("file" in by or len(set(labels["file"])) > 1, "file")
    # only on request: it needs several cells per kernel
    views += get_items_if("category" in by, "category")
    if "package_bytes" not in areas:
        cells = {name: column for name, column in cells.items() if "package_bytes" not in name}
    order = cells["item"].argsort(kind="stable")  # adjacent similar values compress better
    keys, item_labels = items.build_columns()
    labels = labels | item_labels | {"category": [category.label for category in Category]}
    return {
        "views": views,
        "view": next((name for name in by if name in views), views[0]),
        "list": "kernels" if by[:1] in (("kernel",), ("symbol",)) else "",
        "areas": areas,
        "metrics": {
            name: {
                "title": METRICS[name].title,
                "is_size": METRICS[name].unit == "size",
                "adds_up": "sum" if name in areas else METRICS[name].adds_up,
                "column": METRICS[name].column or name,
            }
            for name in (*areas, *metrics)
        },
        "items": keys,
        "labels": escape_labels(labels),
        "cells": {name: column[order].tolist() for name, column in cells.items()},
    }


def _find_indices(requested: Iterable[str], names: Iterable[str | None]) -> list[int]:
    requested = set(requested)
    return [index for index, name in enumerate(names) if name in requested]


def _make_finding_subset(
    finding: Finding, snapshot: Snapshot, item_of_row: Ints, names: Sequence[str | None]
) -> Subset:
    detector, items = DETECTORS[finding.id], _find_indices(finding.kernels, names)
    if detector.select_rows:
        rows = detector.select_rows(snapshot) & (item_of_row != NONE)
        rows &= np.isin(item_of_row, items) | ~snapshot.rows.is_kernel
        items = list_unique(item_of_row[rows])
    return Subset(finding.id, items, metric=detector.metric, counts_names=not detector.select_rows)


def _iter_function_changes(diff: Diff) -> Iterator[tuple[int, PageData]]:
    """Yield (function, change). Functions with duplicate names on both sides are skipped."""
    alignment = diff.alignment
    pairs = list(zip(alignment.new_name, alignment.old_name, strict=True))
    for index, (new, old) in enumerate(pairs):
        if (new is None) != (old is None):
            yield index, {"status": "added" if old is None else "removed"}
    keys = [(*pair, source) for pair, source in zip(pairs, alignment.defined_in, strict=True)]
    uses = Counter(keys)
    index_by_key = {key: index for index, key in enumerate(keys) if uses[key] == 1}
    for change in diff.kernels:
        function = index_by_key.get((change.kernel, change.old_kernel, change.defined_in))
        old_name = change.old_kernel if change.old_kernel != change.kernel else None
        if function is not None and change.status != "recompiled":
            fields = {"is_guess": change.is_guess, "was": old_name and escape_unprintable(old_name)}
            reason = change.code and escape_unprintable(
                f"Its code changed{diff_mix.format_code_change(change.code)}"
            )
            yield function, {"status": change.status, "why": reason, **fields}
