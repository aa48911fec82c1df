"""Compare metrics with those that nvdisasm and cuobjdump reported for the same files."""

import json
import runpy
from collections import Counter
from types import SimpleNamespace

import pytest

import cubinsize
from tests.conftest import ROOT
from tests.samples import SAMPLES_DIRECTORY

ORACLE = json.loads((SAMPLES_DIRECTORY.parent / "oracle.json").read_text())
crosscheck = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "crosscheck.py")))


def compare_with_oracle(name, cubins):
    snapshot = cubinsize.measure(SAMPLES_DIRECTORY / name)
    return [
        verdict
        for index, cubin in cubins.items()
        for verdict in crosscheck.compare_image(snapshot, int(index), cubin)
    ]


@pytest.mark.parametrize("name", ORACLE)
def test_metrics_match_the_oracle_or_differ_as_documented(name):
    verdicts = compare_with_oracle(name, ORACLE[name]["cubins"])
    assert [verdict for verdict in verdicts if verdict[3] == crosscheck.MISMATCH] == []
    assert Counter(verdict[3] for verdict in verdicts)[crosscheck.EQUAL] >= 10


@pytest.mark.parametrize("metric", crosscheck.METRICS)
def test_comparison_detects_a_wrong_value(metric):
    cubins = json.loads(json.dumps(ORACLE["resources-13.0.fatbin"]["cubins"]))
    for cubin in cubins.values():
        metrics = cubin["functions"]["spilling"]
        metrics[metric] += 1
        metrics.pop("register count")
    verdicts = compare_with_oracle("resources-13.0.fatbin", cubins)
    mismatches = [verdict[:2] for verdict in verdicts if verdict[3] == crosscheck.MISMATCH]
    assert mismatches == [("spilling", metric)] * len(cubins)


@pytest.mark.parametrize("name", [name for name in ORACLE if ORACLE[name]["extracted"]])
def test_extract_output_equals_cuobjdump_output(name, tmp_path):
    cubinsize.extract(SAMPLES_DIRECTORY / name, folder=tmp_path)
    assert crosscheck.hash_files(tmp_path) == ORACLE[name]["extracted"]
