"""Binary size and instruction budget monitor for CUDA. docs/python.md describes this API."""

lazy from cubinsize.budget.parser import load_budget
lazy from cubinsize.budget.results import LimitChange
lazy from cubinsize.budget.schema import Budget, Limit, Rule
lazy from cubinsize.commands.check import Check, Entry, check, update_budget
lazy from cubinsize.commands.diff.command import Diff, diff
lazy from cubinsize.commands.diff.gpus import GpuChange
lazy from cubinsize.commands.diff.groups import GroupChange
lazy from cubinsize.commands.diff.kernels import KernelChange, OldAndNew
lazy from cubinsize.commands.diff.mix import CodeChange, LineGain
lazy from cubinsize.commands.diff.results import (
    Cause,
    CauseData,
    OtherFileChange,
    Rename,
    Setting,
    TargetChange,
    TemplateChange,
)
lazy from cubinsize.commands.explain.command import Explanation, LargestKernel, explain
lazy from cubinsize.commands.explain.kernel import ArchCost, Call, KernelCost
lazy from cubinsize.commands.extract import extract
lazy from cubinsize.commands.gpus import CoverageGap, Gpus, GpuSupport, Toolchain, gpus
lazy from cubinsize.commands.history.command import History, history
lazy from cubinsize.commands.history.forecast import Cap, Forecast, LimitProjection
lazy from cubinsize.commands.history.points import Point
lazy from cubinsize.commands.history.steps import SteadyGrowth, Step
lazy from cubinsize.commands.init import init_budget
lazy from cubinsize.commands.report import Report, report
lazy from cubinsize.commands.snapshot import save_snapshot
lazy from cubinsize.commands.whatif.actions import Action
lazy from cubinsize.commands.whatif.changes.registry import BuildChange
lazy from cubinsize.commands.whatif.command import whatif
lazy from cubinsize.commands.whatif.result import (
    FileChange,
    GpuTradeoff,
    LimitOutcome,
    RemainingTemplate,
    SizeChange,
    WhatIf,
)
lazy from cubinsize.errors import (
    CubinsizeError,
    InputError,
    NoDeviceCodeError,
    OutputError,
    UsageError,
)
lazy from cubinsize.findings.finding import Finding, FindingCase, SourcePair, UncheckedFinding
lazy from cubinsize.measuring.measure import measure
lazy from cubinsize.model.definitions import Definition, SourceLocation, TemplateParameter
lazy from cubinsize.model.snapshot import Snapshot
lazy from cubinsize.output.render import as_dict, render
lazy from cubinsize.query.arguments import SharedArgument
lazy from cubinsize.query.composition import Component
lazy from cubinsize.query.function_code import CodeCost, HelperFunction
lazy from cubinsize.query.group import Row
lazy from cubinsize.query.line_attribution import InlinedCost, LineCost, SourceAttribution
lazy from cubinsize.query.parts import Part
lazy from cubinsize.query.reachability import UnanalyzedKernels
lazy from cubinsize.query.template_cost import ArgumentCost, TemplateCost, ValueCost
lazy from cubinsize.query.template_sizes import TemplateSize
lazy from cubinsize.query.totals import LargestKernelInstance, Totals
lazy from cubinsize.snapshot.store import load_snapshot
lazy from cubinsize.text import Sentence
lazy from cubinsize.version import __version__

__all__ = [
    "Action",
    "ArchCost",
    "ArgumentCost",
    "Budget",
    "BuildChange",
    "Call",
    "Cap",
    "Cause",
    "CauseData",
    "Check",
    "CodeChange",
    "CodeCost",
    "Component",
    "CoverageGap",
    "CubinsizeError",
    "Definition",
    "Diff",
    "Entry",
    "Explanation",
    "FileChange",
    "Finding",
    "FindingCase",
    "Forecast",
    "GpuChange",
    "GpuSupport",
    "GpuTradeoff",
    "Gpus",
    "GroupChange",
    "HelperFunction",
    "History",
    "InlinedCost",
    "InputError",
    "KernelChange",
    "KernelCost",
    "LargestKernel",
    "LargestKernelInstance",
    "Limit",
    "LimitChange",
    "LimitOutcome",
    "LimitProjection",
    "LineCost",
    "LineGain",
    "NoDeviceCodeError",
    "OldAndNew",
    "OtherFileChange",
    "OutputError",
    "Part",
    "Point",
    "RemainingTemplate",
    "Rename",
    "Report",
    "Row",
    "Rule",
    "Sentence",
    "Setting",
    "SharedArgument",
    "SizeChange",
    "Snapshot",
    "SourceAttribution",
    "SourceLocation",
    "SourcePair",
    "SteadyGrowth",
    "Step",
    "TargetChange",
    "TemplateChange",
    "TemplateCost",
    "TemplateParameter",
    "TemplateSize",
    "Toolchain",
    "Totals",
    "UnanalyzedKernels",
    "UncheckedFinding",
    "UsageError",
    "ValueCost",
    "WhatIf",
    "__version__",
    "as_dict",
    "check",
    "diff",
    "explain",
    "extract",
    "gpus",
    "history",
    "init_budget",
    "load_budget",
    "load_snapshot",
    "measure",
    "render",
    "report",
    "save_snapshot",
    "update_budget",
    "whatif",
]
