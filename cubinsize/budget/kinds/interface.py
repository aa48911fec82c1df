"""The interface that each kind of limit implements."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from cubinsize.budget.baseline import BaselineValues
from cubinsize.budget.editor import BudgetEditor
from cubinsize.budget.results import LimitChange, LimitResult
from cubinsize.budget.schema import Rule
from cubinsize.budget.selectors import SubjectSelector
from cubinsize.budget.subjects import BudgetContext
from cubinsize.budget.suggestions import CommandBuilder
from cubinsize.budget.toml_table import TomlTable
from cubinsize.model.snapshot import Snapshot


class EvaluationInputs(NamedTuple):
    context: BudgetContext
    baseline: BaselineValues | None
    selector: SubjectSelector
    commands: CommandBuilder


class UpdateInputs(NamedTuple):
    context: BudgetContext
    baseline: Snapshot | None


class UpdateMode(NamedTuple):
    update: bool  # raise the exceeded limits
    tighten: bool  # lower the limits that have excess headroom


type _Updater = Callable[[UpdateInputs, BudgetEditor, UpdateMode], Iterable[LimitChange]]


@dataclass(frozen=True)
class LimitKind:
    """The operations of a kind of limit. Only `evaluate` is required."""

    # Returns one result per limit. A subject that cannot be evaluated is "unchecked", and the
    # evaluator decides whether that fails the check.
    evaluate: Callable[[EvaluationInputs], Iterable[LimitResult]]
    # The limit keys of each top-level table that this kind owns.
    tables: Mapping[str, Collection[str]] = field(default_factory=dict)
    # Returns the rules of one such table, given the budget's `warn_at`.
    parse: Callable[[TomlTable, Fraction], Iterable[Rule]] = lambda *_: ()
    # Edits the limits for `--update` and `--tighten`.
    update: _Updater = lambda *_: ()
    # Returns lines for the file that `init` writes.
    generate: Callable[[BudgetContext], Iterable[str]] = lambda *_: ()
