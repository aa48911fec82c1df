"""Parsing, ordering and matching of architecture labels."""

import pytest

import cubinsize
from cubinsize.model.architecture import normalize_arch_selector, parse_architecture


@pytest.mark.parametrize("text", ["sm_90a", "SM90a", "90a", "9.0a"])
def test_normalize_selector_accepts_every_spelling(text):
    assert normalize_arch_selector(text) == "sm_90a"


def test_normalize_selector_rejects_product_name():
    with pytest.raises(cubinsize.UsageError, match="hopper"):
        normalize_arch_selector("hopper")


@pytest.mark.parametrize(
    ("selector", "expected"), [("sm_90", ["sm_90", "sm_90a"]), ("sm_90a", ["sm_90a"])]
)
def test_selector_without_suffix_matches_any_suffix(selector, expected):
    labels = ["sm_90", "sm_90a", "compute_90", "sm_9", "sm_900"]
    matches = [label for label in labels if parse_architecture(label).matches_any([selector])]
    assert matches == expected


def test_architectures_sort_sass_first_then_by_capability():
    expected = ["sm_75", "sm_90", "sm_90a", "sm_100f", "compute_80", "compute_120", "lto_80"]
    alphabetical = sorted(expected)
    assert sorted(alphabetical, key=parse_architecture) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("sm_100f", (True, False, False, 100, "f")),
        ("compute_90a", (False, True, False, 90, "a")),
        ("kind-0x1f_80", (False, False, True, 80, "")),
    ],
)
def test_parse_architecture_splits_kind_capability_and_suffix(label, expected):
    arch = parse_architecture(label)
    assert (arch.is_sass, arch.is_ptx, arch.is_ir, arch.capability, arch.suffix) == expected


def test_architecture_has_cmake_and_pytorch_spellings_and_ptx_counterpart():
    arch = parse_architecture("sm_100a")
    assert (arch.version, arch.dotted_version) == ("100a", "10.0a")
    assert arch.counterpart.label == "compute_100a"
    assert arch.counterpart.counterpart == arch
