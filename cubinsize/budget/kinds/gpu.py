"""`[[gpu]]` rules: limits on the kernels that a GPU cannot run, and on its driver version."""

import re
from collections.abc import Iterator
from copy import replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

from cubinsize.budget.editor import BudgetEditor, format_toml
from cubinsize.budget.kinds.interface import EvaluationInputs, LimitKind, UpdateInputs, UpdateMode
from cubinsize.budget.messages import format_subject
from cubinsize.budget.results import LimitChange, LimitResult, SubjectResult, create_setting_result
from cubinsize.budget.schema import GpuRule, Limit
from cubinsize.budget.subjects import BudgetContext
from cubinsize.budget.toml_table import TomlTable
from cubinsize.budget.value_parsers import get_number_text, parse_limit_amount, parse_tokens
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import FUTURE, NOT_LOADABLE, Gpu, parse_gpu
from cubinsize.driver.support import compute_gpu_support
from cubinsize.driver.versions import CAUSE_DESCRIPTIONS, Version, format_version, parse_version
from cubinsize.errors import FormatError
from cubinsize.model.rows import BodyKind
from cubinsize.text import (
    CodeSpan,
    Sentence,
    format_count,
    format_list,
    format_names,
    get_items_if,
)

_COUNT_MESSAGES = {
    "missing": "have no code for {}",
    "stubs": "have only a stub for {}",
    "idle": "have code that does nothing for {}",
    "jit": "compile {} from PTX",
}
_LIMIT_KEYS = (*_COUNT_MESSAGES, "driver")
_OPTION_KEYS = ("fixed", "optional", "reason")


def _parse_rule(table: TomlTable, _warn_at: Fraction) -> Iterator[GpuRule]:
    table.check_keys(("name", *_LIMIT_KEYS, *_OPTION_KEYS))
    if "name" not in table.values:
        raise table.make_error('this rule needs a GPU, like name = "sm_90"')
    limits = (
        *table.parse_limits(_COUNT_MESSAGES, lambda _, value: parse_limit_amount("kernels", value)),
        *table.parse_limits(["driver"], lambda _, value: _parse_driver_version(value)),
    )
    gpus = table.parse_value("name", lambda value: set(map(parse_gpu, parse_tokens(value))))
    options = table.parse_options(_OPTION_KEYS)
    if not limits:
        raise table.make_error(f"this rule limits nothing; give one of {', '.join(_LIMIT_KEYS)}")
    yield GpuRule("gpu", limits, table.get_line(), gpus=tuple(sorted(gpus)), **options)


def _parse_driver_version(value: object) -> Version:
    text = get_number_text(value).strip()
    if not re.fullmatch(r"\d{1,2}(\.\d{1,2})?", text):
        raise FormatError('must be the CUDA version of a driver, like "12.4", not its own number')
    return parse_version(text)


class _GpuValues:
    """The value of each limit key for each GPU, computed on demand."""

    def __init__(self, context: BudgetContext) -> None:
        self._context = context
        self.get_support = cache(lambda gpu: compute_gpu_support(self.driver, gpu))

    @cached_property
    def driver(self) -> DriverModel:
        return DriverModel(self._context.snapshot)

    def needs_full_build(self, gpu: Gpu) -> bool:
        """Return whether the build is partial, and may lack an image that `gpu` would load."""
        archs = {
            arch
            for arch in self._context.budget.archs
            if gpu.get_image_priority(arch) != NOT_LOADABLE
        }
        is_complete = archs and archs <= set(self._context.catalog.arch.labels)
        return self._context.is_partial and not is_complete

    def is_measurable(self, gpu: Gpu) -> bool:
        return not self.needs_full_build(gpu) and self.get_support(gpu).status != "none"

    def get_kernel_names(self, gpu: Gpu, key: str) -> list[str] | None:
        support = self.get_support(gpu)
        slots = {
            "missing": support.missing,
            "stubs": support.stubs,
            "idle": support.idle,
            "jit": support.jit,
        }[key]
        return None if slots is None else self.driver.get_kernel_names(slots)

    def get_value(self, gpu: Gpu, key: str) -> Any:
        """Return a kernel count or a driver version, or None if it is unknown."""
        if not self.is_measurable(gpu):
            return None
        if key == "driver":
            return (requirement := self.get_support(gpu).driver) and requirement.version
        return None if (kernels := self.get_kernel_names(gpu, key)) is None else len(kernels)


def _evaluate_rules(inputs: EvaluationInputs) -> Iterator[LimitResult]:
    rules, values = inputs.context.budget.gpus, _GpuValues(inputs.context)
    arguments = inputs.commands.build("gpus")
    deferred = create_setting_result("--partial", "gpus")
    if gpus := [gpu.name for rule in rules for gpu in rule.gpus if values.needs_full_build(gpu)]:
        about = tuple(dict.fromkeys(gpus))
        deferred.add_subject("unchecked", "unknown", _format_deferred, why="gpus", about=about)
        yield deferred
    for rule in rules:
        results = [LimitResult(rule, limit) for limit in rule.limits]
        for gpu in rule.gpus:
            # Without a limit, this says that the GPU runs no kernel.
            base = SubjectResult(
                rule,
                None,
                "unchecked",
                "gpu",
                _format_result,
                gpu.name,
                gpu=gpu.name,
                arguments=arguments,
            )
            for result in results:
                if values.needs_full_build(gpu):
                    result.subjects += deferred.subjects
                elif values.is_measurable(gpu):
                    result.subjects.append(_compare_value(values, gpu, result.limit, base))
                else:
                    result.subjects.append(base)
        yield from results


def _compare_value(
    values: _GpuValues, gpu: Gpu, limit: Limit[Any], base: SubjectResult
) -> SubjectResult:
    """Return a copy of `base` with the outcome of `limit` for `gpu`."""
    result = replace(base, source_limit=limit, metric=limit.metric)
    if (value := values.get_value(gpu, limit.metric)) is None:
        return replace(result, kind="unknown", why="gpu-fact")
    result.outcome = "violation" if value > limit.amount else "satisfied"
    if limit.metric == "driver" and (requirement := values.get_support(gpu).driver):
        about = format_version(value), format_version(limit.amount), requirement.cause
        return replace(result, about=about)
    # Above a nonzero limit, there is no way to tell which of the kernels are new.
    kernels = () if limit.amount else values.get_kernel_names(gpu, limit.metric)
    return replace(result, kind="limit", value=value, limit=limit.amount, about=(*(kernels or ()),))


def _format_deferred(result: SubjectResult) -> Sentence:
    return Sentence(t"The rules for {format_list([*result.about], 20)} need the full build.")


def _format_result(result: SubjectResult) -> Sentence:
    gpus = format_subject(result)
    if result.metric is None:
        return Sentence(
            t"{gpus} can run no kernel of this build. If that is meant, remove the rule."
        )
    if result.why:
        return Sentence(t"{gpus} have no value of {CodeSpan(result.metric)} in this snapshot.")
    if result.metric == "driver":
        required, allowed, cause = result.about
        return Sentence(
            t"{gpus} need a CUDA {required} driver for "
            t"{CAUSE_DESCRIPTIONS[cause]}, and the limit is {allowed}."
        )
    count = _COUNT_MESSAGES[result.metric].format(format_count(result.value or 0, "kernel"))
    if not result.limit:
        return Sentence(t"{gpus} {count}: {format_names(result.about, 2)}.")
    return Sentence(
        t"{gpus} {count}, {-(result.headroom or 0):,} over the limit of {result.limit:,}."
    )


def _update_rules(
    inputs: UpdateInputs, editor: BudgetEditor, mode: UpdateMode
) -> Iterator[LimitChange]:
    """Set limits to the current values, but loosen none past a hard limit or for a passing GPU."""
    context = inputs.context
    rules, gpu_values = context.budget.gpus, _GpuValues(context)
    adjustable = [(rule, limit) for rule in rules if not rule.fixed for limit in rule.limits]
    for rule, limit in adjustable:
        key = limit.metric
        values = {gpu: gpu_values.get_value(gpu, key) for gpu in rule.gpus}
        exceeded = {
            gpu: value
            for gpu, value in values.items()
            if value is not None
            and value > limit.amount
            and not _is_above_hard_limit(rules, gpu, key, value)
        }
        if mode.update and exceeded:
            values = exceeded
        elif not mode.tighten or None in values.values() or max(values.values()) >= limit.amount:
            continue
        if other_gpus := [gpu.name for gpu in rule.gpus if gpu not in values]:
            lines = [
                f"name = {format_toml(other_gpus)}",
                f"{key} = {editor.get_value_text(limit.address)}",
            ]
            editor.append_table("gpu", lines + get_items_if(rule.optional, "optional = true"))
        old, new = _to_toml_value(limit.amount), _to_toml_value(max(values.values()))
        editor.replace_value(limit.address, format_toml(new))
        location = context.budget.format_location(rule.header, limit.line)
        subject = ", ".join(gpu.name for gpu in values)
        yield LimitChange(location, limit.line, subject, key, old, new, rule.kind)


def _is_above_hard_limit(rules: list[GpuRule], gpu: Gpu, key: str, value: Any) -> bool:
    return any(
        value > limit.amount
        for rule in rules
        if rule.fixed and gpu in rule.gpus
        for limit in rule.limits
        if limit.metric == key
    )


def _to_toml_value(value: int | Version) -> int | str:
    return value if isinstance(value, int) else format_version(value)


def _generate_rules(context: BudgetContext) -> Iterator[str]:
    """Yield rules for the GPUs that run any kernel of the build, one per distinct set of limits."""
    values = _GpuValues(context)
    # An idle stub is detected only by comparison with a working instance of its kernel. If the
    # build loses that instance, `idle` increases and `stubs` does not.
    has_idle_stubs = (values.driver.is_stub & (context.snapshot.rows.body == BodyKind.NO_OP)).any()
    names_by_limits: dict[tuple[str, ...], list[str]] = {}
    for gpu in values.driver.list_gpus():
        # Omit the counts that almost any new kernel would increase.
        is_omitted = {
            "jit": values.get_value(gpu, "jit"),
            "missing": gpu == FUTURE and values.get_value(gpu, "missing"),
            "idle": not has_idle_stubs,
        }
        if limits := [
            f"{key} = {format_toml(_to_toml_value(value))}"
            for key in _LIMIT_KEYS
            if not is_omitted.get(key) and (value := values.get_value(gpu, key)) is not None
        ]:
            names_by_limits.setdefault(tuple(limits), []).append(gpu.name)
    comment = ["# The GPUs that run this build, how many kernels fail each, and its oldest driver."]
    for lines, names in names_by_limits.items():
        name = format_toml(names if names[1:] else names[0])
        yield from ("", *comment, "[[gpu]]", f"name = {name}", *lines)
        comment = []


KIND = LimitKind(_evaluate_rules, {"gpu": _LIMIT_KEYS}, _parse_rule, _update_rules, _generate_rules)
