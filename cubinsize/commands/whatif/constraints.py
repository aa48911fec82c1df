"""The constraints of `--fit`: the size limits, and the GPUs that must keep working."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cubinsize.arrays import group_pairs
from cubinsize.budget.parser import find_budget_path, resolve_budget
from cubinsize.budget.precedence import resolve_rules
from cubinsize.budget.quantities import parse_size_limit
from cubinsize.budget.schema import DEFAULT_FILE, Budget
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.subjects import BudgetContext
from cubinsize.commands.whatif.estimator.combination import SIZE_METRICS, SizeTotal, get_build_total
from cubinsize.commands.whatif.payloads import PayloadIndex
from cubinsize.driver.generations import Gpu, parse_gpu
from cubinsize.driver.versions import Version
from cubinsize.errors import UsageError
from cubinsize.model.rows import NONE
from cubinsize.model.snapshot import SizeMetric, Snapshot
from cubinsize.query.select import Patterns, to_pattern_list


class GpuConstraints(NamedTuple):
    required_gpus: Collection[Gpu]  # no kernel may break on these
    max_jit_counts: Mapping[Gpu, int]  # the kernels that may need PTX JIT
    max_drivers: Mapping[Gpu, Version]


class SizeLimit(NamedTuple):
    total: SizeTotal
    amount: int
    selectors: tuple[str, ...] = ()


class FitTarget(NamedTuple):
    limits: list[SizeLimit]  # the most exceeded first
    constraints: GpuConstraints
    other_exceeded_metrics: list[str]  # limited by the budget, and not predicted


class FitRequest(NamedTuple):
    """The arguments of `--fit`, which are parsed before measuring so that errors come early."""

    size_limit: int | None  # None for the limits of `budget`
    budget: Budget
    constraints: GpuConstraints

    def resolve_target(self, payloads: PayloadIndex) -> FitTarget:
        snapshot = payloads.snapshot
        other_metrics: dict[str, None] = {}
        if self.size_limit is None:
            limits = list(_iter_budget_limits(snapshot, self.budget, other_metrics))
        else:
            total = get_build_total(snapshot, get_default_metric(snapshot))
            limits = [SizeLimit(total, self.size_limit)]
        if not limits:
            raise UsageError(
                f"--fit needs a size: no [[total]] size limit of {self.budget.name} applies to "
                "these files"
            )
        if "other" in payloads.storage_by_file and any(
            limit.total.metric == "package_bytes" for limit in limits
        ):
            raise UsageError(
                "--fit cannot tell the package's codec; give it a suffix such as .tar.gz"
            )
        limits.sort(key=lambda limit: -limit.total.old / max(limit.amount, 1))
        return FitTarget(limits, self.constraints, list(other_metrics))


def _iter_budget_limits(
    snapshot: Snapshot, budget: Budget, other_metrics: dict[str, None]
) -> Iterator[SizeLimit]:
    """Yield the size totals that `check` limits without a baseline.

    Add the metrics of the other exceeded limits to `other_metrics`.
    """
    context = BudgetContext(snapshot, budget)
    for resolved in resolve_rules(context, SubjectSelector(context, None)):
        for effective in resolved.limits:
            rule, limit = effective.rule, effective.limit
            if limit.is_growth:
                continue
            values = effective.subjects.get_values(limit.metric)[0][effective.indices]
            values, amount = values[values != NONE], int(limit.amount)
            if rule.kind == "total" and limit.metric in SIZE_METRICS and len(values):
                is_selected = np.isin(np.arange(len(snapshot.files)), context.find_files(rule.file))
                rows = context.get_scope_mask(rule.arch, rule.file)
                if limit.metric == "package_bytes":  # a file selects its entire package
                    packages = [file.package or "" for file in snapshot.files]
                    is_selected = np.isin(packages, np.compress(is_selected, packages))
                    rows = is_selected[snapshot.file_by_row]
                total = SizeTotal(limit.metric, int(values[0]), is_selected, rows)
                yield SizeLimit(total, amount, (*rule.file, *rule.arch))
            elif (limit.sign * values > limit.sign * amount).any():
                other_metrics[limit.metric] = None


def get_default_metric(snapshot: Snapshot) -> SizeMetric:
    return "package_bytes" if snapshot.is_packaged else "file_bytes"


def parse_fit_request(
    fit: int | str, keep_gpus: Patterns, budget: Budget | str | os.PathLike[str] | None
) -> FitRequest:
    if budget is None and fit is True and (budget := find_budget_path()) is None:
        raise UsageError(f"--fit needs a size, such as 100MiB: there is no {DEFAULT_FILE} here")
    budget = resolve_budget(budget)
    requested_gpus = [
        parse_gpu(name) for argument in to_pattern_list(keep_gpus) for name in argument.split(",")
    ]
    required_gpus = {*requested_gpus, *(gpu for rule in budget.gpus for gpu in rule.gpus)}
    constraints = GpuConstraints(
        required_gpus, _read_gpu_limits(budget, "jit"), _read_gpu_limits(budget, "driver")
    )
    return FitRequest(None if fit is True else parse_size_limit(fit, "--fit"), budget, constraints)


def _read_gpu_limits(budget: Budget, metric: str) -> dict[Gpu, Any]:
    """Return the strictest limit on `metric` for each GPU that has one."""
    amounts = group_pairs(
        (gpu, limit.amount)
        for rule in budget.gpus
        for limit in rule.limits
        if limit.metric == metric
        for gpu in rule.gpus
    )
    return {gpu: min(gpu_amounts) for gpu, gpu_amounts in amounts.items()}
