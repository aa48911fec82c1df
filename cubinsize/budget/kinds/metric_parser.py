"""Parses `[[total]]`, `[[kernel]]` and `[[template]]` rules, and table entries."""

from collections.abc import Iterator
from copy import replace
from fractions import Fraction
from typing import Any

from cubinsize.arrays import group_pairs
from cubinsize.budget import value_parsers
from cubinsize.budget.schema import (
    GENERATED,
    METRICS_BY_RULE_KIND,
    Limit,
    Rule,
    get_entry_key,
)
from cubinsize.budget.toml_table import TomlTable
from cubinsize.model.metrics import METRICS
from cubinsize.names.patterns import normalize_unicode

_RULE_KEYS = ("arch", "file", "growth", "warn_at", "fixed", "optional", "reason")
_KEYS_BY_RULE_KIND = {
    "total": (),
    "template": ("name", "match"),
    "kernel": ("name", "match", "unchanged"),
}
# The rule kind and the metric of each limit key in a table entry.
_ENTRY_LIMITS = {
    get_entry_key(kind, metric): (kind, metric)
    for kind in ("kernel", "template")
    for metric in METRICS_BY_RULE_KIND[kind]
}


def parse_metric_table(table: TomlTable, warn_at: Fraction) -> Iterator[Rule]:
    key = str(table.address[0])
    if key in METRICS_BY_RULE_KIND:
        yield _parse_rule(key, table, warn_at)
    elif key == GENERATED and len(table.address) > 1:
        raise table.make_error(f"there is one such table; write [{key}]")
    else:
        for name in table.values:
            yield from _parse_entry(key, table, name, warn_at)


def _parse_rule(kind: str, table: TomlTable, warn_at: Fraction) -> Rule:
    metrics = METRICS_BY_RULE_KIND[kind]
    table.check_keys((*metrics, *_RULE_KEYS, *_KEYS_BY_RULE_KIND[kind]))
    growth = table.make_child(table.get("growth", value_parsers.parse_growth_table, {}), "growth")
    growth.check_keys(metrics)
    limits: tuple[Limit, ...] = (
        *table.parse_limits(metrics, value_parsers.parse_limit_amount),
        *(
            Limit(limit.metric, limit.amount[0], True, limit.line, limit.address, limit.amount[1])
            for limit in growth.parse_limits(metrics, value_parsers.parse_growth)
        ),
    )
    rule = Rule(kind, limits, table.get_line(), warn_at=warn_at, address=table.address)
    rule = replace(rule, **_parse_options(table))
    if table.get("unchanged", value_parsers.parse_bool, False):
        rule = replace(rule, unchanged=Limit("unchanged", 0, line=table.get_line("unchanged")))
    elif not limits:
        raise table.make_error(f"this rule limits nothing; give one of {', '.join(metrics)}")
    if rule.name and rule.match:
        message = "a rule has either name (exact) or match (a pattern), not both"
        raise table.make_error(message, "match")
    for limit in limits:
        if rule.arch and METRICS[limit.metric].adds_up == "whole-files":
            raise table.make_error(f"{limit.metric} has no architecture; use stored_bytes", "arch")
    return rule


def _parse_entry(key: str, table: TomlTable, name: str, warn_at: Fraction) -> Iterator[Rule]:
    """Yield a rule for a template's kernels, a rule for its sums, or both."""
    text, entry = table.spans.text, table.make_child(table.values[name], name)
    header, span = table.spans.find_span(table.address), table.spans.find_span(entry.address)
    if not (text[header.start] == "[" and span.line > header.line and text[span.start] == "{"):
        raise entry.make_error(f'each entry of {key} reads like "kernel" = {{ registers = 32 }}')
    entry.check_keys((*_ENTRY_LIMITS, "arch", "file", "fixed", "optional", "reason"))
    if key == GENERATED and entry.values.keys() & {"arch", "file"}:
        fix = "write a [[kernel]] or [[template]] rule with this name instead"
        raise entry.make_error(f"an entry of [{key}] applies to every arch and file; {fix}")
    limits: list[Limit] = entry.parse_limits(
        _ENTRY_LIMITS,
        lambda key, value: value_parsers.parse_limit_amount(_ENTRY_LIMITS[key][1], value),
    )
    if not limits:
        raise entry.make_error("this entry limits nothing; give a limit, or remove it")
    for kind, group in group_pairs(
        (_ENTRY_LIMITS[limit.metric][0], limit) for limit in limits
    ).items():
        yield Rule(
            kind,
            tuple(
                Limit(_ENTRY_LIMITS[limit.metric][1], limit.amount, False, span.line, limit.address)
                for limit in group
            ),
            span.line,
            (normalize_unicode(name),),
            warn_at=warn_at,
            table=key,
            table_line=header.line,
            address=entry.address,
            **_parse_options(entry),
        )


def _parse_options(table: TomlTable) -> dict[str, Any]:
    """Parse the keys that are no limits. `optional` may list some of the limits."""
    if not isinstance(table.values.get("optional"), list):
        return table.parse_options()
    keys = table.parse_value("optional", value_parsers.parse_optional_strings)
    for key in keys:
        if key not in table.values and key not in table.values.get("growth", ()):
            raise table.make_error(
                f"optional lists {key[:60]!r}, which is no limit here", "optional"
            )
    return {
        **table.parse_options(value_parsers.RULE_OPTIONS.keys() - {"optional"}),
        "optional_keys": keys,
    }
