"""The data model of a budget file."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

from cubinsize.constants import INSTRUCTION_CEILING
from cubinsize.driver.generations import Gpu
from cubinsize.driver.versions import Version
from cubinsize.findings.registry import get_required_passes
from cubinsize.model.metrics import METRICS, AnalysisPass, RuleKind

DEFAULT_FILE = "cubinsize.toml"
FORMAT = 3  # increment only if an older release would misread the file
DEFAULT_HEADROOM = Fraction(10, 100)
DEFAULT_WARN_AT = Fraction(95, 100)

# A table entry is a one-line rule, such as `"kernel" = { registers = 32 }`.
GENERATED = "generated"  # the table of entries that `init` writes
EXCEPTIONS = "exceptions"  # tables of entries that `--update` writes below ordinary rules
DEFAULT_ENTRY = "*"

SETTINGS = (
    "format", "paths", "binaries", "source_roots", "archs", "toolkit", "deny", "ceiling", "warn_at",
    "headroom",
)  # fmt: skip

Address = tuple[str | int, ...]  # the key path of a value, such as ("kernel", 2, "registers")

METRICS_BY_RULE_KIND: dict[str, list[str]] = {
    kind: [name for name, metric in METRICS.items() if kind in metric.limited_by]
    for kind in get_args(RuleKind)
}


def get_entry_key(rule_kind: str, metric: str) -> str:
    """Return the key of `metric` in a table entry, with a prefix where it would be ambiguous."""
    is_ambiguous = rule_kind == "template" and metric in METRICS_BY_RULE_KIND["kernel"]
    return f"template_{metric}" if is_ambiguous else metric


@dataclass(frozen=True)
class Limit[Amount = int | Fraction]:
    metric: str
    amount: Amount  # a Fraction is relative to the baseline's value
    is_growth: bool = False
    line: int | None = None
    address: Address = ()
    minimum_growth: int = 0  # always allowed, whatever the percentage

    @property
    def sign(self) -> int:
        """1 for a maximum and -1 for a minimum: a value passes if `sign * value` is small."""
        return METRICS[self.metric].regression_sign if self.metric in METRICS else 1


@dataclass(frozen=True)
class Rule:
    """A group of limits with common selectors. An empty selector matches everything."""

    kind: str
    limits: tuple[Limit, ...] = ()
    line: int | None = None
    name: tuple[str, ...] = ()
    match: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    file: tuple[str, ...] = ()
    warn_at: Fraction = DEFAULT_WARN_AT
    fixed: bool = False
    optional: bool = False
    optional_keys: tuple[str, ...] = ()  # the limits whose value may be unknown
    unchanged: Limit | None = None
    reason: str = ""
    setting: str = ""  # the setting or option that implies the rule, if it has no table
    address: Address = ()
    # For a table entry, which has exactly one `name`:
    table: str = ""
    table_line: int | None = None

    @property
    def header(self) -> str:
        if self.table == GENERATED:
            return f"[{GENERATED}]"
        return self.setting or f"[[{self.table or self.kind}]]"

    @property
    def is_default(self) -> bool:
        return self.table == GENERATED and self.name == (DEFAULT_ENTRY,)


@dataclass(frozen=True)
class GpuRule(Rule):
    """A rule on the kernel counts and the driver version of each of `gpus`."""

    limits: tuple[Limit[Any], ...] = ()  # the amount of `driver` is a Version
    gpus: tuple[Gpu, ...] = ()

    @property
    def driver(self) -> Version | None:
        return next((limit.amount for limit in self.limits if limit.metric == "driver"), None)


@dataclass(frozen=True)
class Budget:
    """A parsed budget file. `Budget()` applies without a file, and has only the ceiling."""

    name: str | None = None  # the file's path, for messages
    directory: Path = Path()  # the base of `paths` and `source_roots`
    paths: tuple[str, ...] = ()
    binaries: tuple[str, ...] = ()
    source_roots: tuple[str, ...] = ()
    format: int = 1
    archs: tuple[str, ...] = ()  # with `toolkits`, the expected build configuration
    toolkits: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    ceiling: int = INSTRUCTION_CEILING
    headroom: Fraction = DEFAULT_HEADROOM
    rules: tuple[Rule, ...] = ()  # of all kinds, in file order
    setting_lines: dict[str, int] = field(default_factory=dict)

    @property
    def metric_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind in METRICS_BY_RULE_KIND]

    @property
    def gpus(self) -> list[GpuRule]:
        return [rule for rule in self.rules if isinstance(rule, GpuRule)]

    @property
    def extras(self) -> AnalysisPass:
        """The optional analysis passes that a check requires."""
        limited = METRICS.keys() & {limit.metric for rule in self.rules for limit in rule.limits}
        return AnalysisPass.collect_required(
            METRICS[name] for name in limited
        ) | get_required_passes(self.deny)

    def is_generated(self, rule: Rule) -> bool:
        """Return whether `rule` is of a kind that `init` writes from one build's values."""
        return rule.table == GENERATED or (rule.kind == "total" and self.format >= 3)

    def format_location(self, header: str, line: int | None) -> str:
        """Return a label such as `[[kernel]] at cubinsize.toml:12`."""
        return f"{header} at {self.name}:{line}" if line else header
