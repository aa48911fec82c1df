"""The inputs and results of the Python API."""

import dataclasses
import json
import subprocess
import sys
from typing import get_args

import pytest

import cubinsize
from cubinsize.measuring.measure import open_measurement
from cubinsize.model.metrics import ROW_METRICS, AnalysisPass, SortKey
from tests.builder import make_kernel, make_snapshot
from tests.conftest import ROOT, TESTDATA, get_library, get_snapshot

FORMS = {
    "text": lambda variant: str(get_library(variant)),
    "path": get_library,
    "list": lambda variant: [get_library(variant)],
    "bytes": lambda variant: get_library(variant).read_bytes(),
    "named": lambda variant: {"libattention.so": get_library(variant).read_bytes()},
    "snapshot": get_snapshot,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_function_accepts_every_input_form(form, tmp_path):
    budget = tmp_path / "cubinsize.toml"
    assert cubinsize.report(form("base")).totals.kernels == 18
    assert len(cubinsize.diff(form("base"), form("head-dim")).kernels) == 6
    assert cubinsize.explain(form("base"), match="smooth").kernels
    cubinsize.save_snapshot(form("base"), tmp_path / "s")
    cubinsize.init_budget(form("base"), budget)
    assert cubinsize.check(tmp_path / "s", budget, baseline=form("base")).passed
    assert not cubinsize.check(form("unroll"), budget).passed
    assert cubinsize.update_budget(form("unroll"), budget)


def test_whatif_and_extract_reject_a_snapshot(tmp_path):
    with pytest.raises(cubinsize.UsageError, match="a snapshot contains no code"):
        cubinsize.whatif(get_snapshot())
    with pytest.raises(cubinsize.UsageError, match="a snapshot contains no code"):
        cubinsize.extract(get_snapshot(), folder=tmp_path)


@pytest.mark.parametrize("invalid_input", [None, 5, {"name": "path"}, [[]]])
def test_unsupported_input_type_raises_usage_error(invalid_input):
    with pytest.raises(cubinsize.UsageError):
        cubinsize.report(invalid_input)


def test_named_bytes_are_reported_under_the_names():
    data = (TESTDATA / "questions/warp.cubin").read_bytes()
    rows = cubinsize.report({"a.cubin": data, "b.cubin": bytearray(data)}, by="file").rows
    assert [row.file for row in rows] == ["a.cubin", "b.cubin"]
    with pytest.raises(cubinsize.InputError, match=r"^cut\.cubin: "):
        cubinsize.measure({"cut.cubin": data[:-100]})


def make_results():
    return [
        cubinsize.report(TESTDATA / "findings/librdc.so"),
        *(
            cubinsize.diff(get_snapshot(), get_snapshot(variant))
            for variant in ("head-dim", "arch", "debug")
        ),
        cubinsize.history(get_snapshot(), get_snapshot("head-dim"), cap="1 MB", match="attention"),
        cubinsize.explain(get_library("lineinfo"), match="smooth"),
        cubinsize.explain(get_snapshot(), match="attention_kernel"),
        cubinsize.check(get_snapshot("unroll"), TESTDATA / "budgets/format-1.toml"),
        cubinsize.whatif(get_library(), drop_arch="sm_80"),
    ]


def iter_records(value):
    if isinstance(value, cubinsize.Snapshot):  # it is opaque
        return
    if dataclasses.is_dataclass(value):
        yield value
        names = [field.name for field in dataclasses.fields(value) if field.repr]
        if isinstance(value, cubinsize.Report):
            names += "rows", "totals", "largest", "composition", "findings"
        value = [getattr(value, name) for name in names]
    if isinstance(value, dict):
        value = list(value.values())
    for child in value if isinstance(value, list | tuple) else ():
        yield from iter_records(child)


def test_every_record_type_is_exported():
    public = [getattr(cubinsize, name) for name in cubinsize.__all__]
    assert {
        type(record) for record in iter_records(make_results()) if type(record) not in public
    } == set()


def test_as_dict_equals_json_output():
    report, diff, *_, check, _ = results = make_results()
    for result in results:
        printed = json.loads(cubinsize.render(result, "json"))
        assert {"format_version": 1, **cubinsize.as_dict(result)} == printed
    for result, name in ((diff, "kernels"), (diff, "causes"), (check, "violations")):
        assert [*map(cubinsize.as_dict, getattr(result, name))] == cubinsize.as_dict(result)[name]
    assert cubinsize.as_dict(report.rows[0]).items() >= cubinsize.as_dict(report)["rows"][0].items()


def test_causes_and_findings_expose_the_data():
    cause = cubinsize.diff(get_snapshot(), get_snapshot("head-dim")).causes[0]
    (change,) = cause.facts.costliest
    assert (change.kernels, change.argument.position, change.argument.values) == (6, "2", ["128"])
    sources = [f"{letter}.cu" for letter in "abcdefgh"]
    (finding,) = cubinsize.report(
        make_snapshot(*(make_kernel("k()", source=s) for s in sources))
    ).findings
    assert finding.sources == finding.cases[0].sources == sources


def test_inexact_values_are_marked():
    build = make_snapshot(
        make_kernel("open()", 200, calls_indirectly=True), make_kernel("closed()")
    )
    report = cubinsize.report(build, by="kernel", sort="reachable_instructions")
    marks = [row.marks.get("reachable_instructions") for row in report.rows[:2]]
    assert marks == ["lower-bound", None]
    assert "≥200" in cubinsize.render(report)
    assert cubinsize.report(get_snapshot("compressed")).rows[0].marks["stored_bytes"] == "estimate"


def test_unrequested_metric_is_unknown():
    with open_measurement(get_library(), passes=AnalysisPass(0)) as code:
        row = cubinsize.report(code.snapshot).rows[0]
    assert row.instructions
    assert row.registers is None


def test_mypy_rejects_unknown_names_and_sort_keys(tmp_path):
    pytest.importorskip("mypy")
    assert get_args(SortKey) == tuple(ROW_METRICS)
    lines = ["cubinsize.mesure", 'cubinsize.report("a", sort="byts")', 'cubinsize.diff("a", b"")']
    command = [sys.executable, "-m", "mypy", "-c", "\n".join(["import cubinsize", *lines])]
    command += ["--config-file=", "--follow-imports=silent", "--strict"]
    out = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in out.splitlines() if ": error:" in line] == ["2", "3"]
