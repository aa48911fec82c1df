"""What each template argument costs, against the instantiations written in the sources."""

import pytest

import cubinsize
from tests.conftest import TESTDATA, get_library, get_snapshot

SHAPES = TESTDATA / "names" / "shapes.fatbin"


def explain_template(source, pattern, **options):
    (template,) = cubinsize.explain(source, match=pattern, **options).templates
    return template


def count_by_value(argument):
    return {value.value: value.instantiations for value in argument.values}


def test_full_product_of_arguments():
    assert [
        count_by_value(argument)
        for argument in explain_template(get_snapshot(), "attention_kernel").arguments
    ] == [
        {"__half": 4, "float": 4, "double": 4},
        {"32": 6, "64": 6},
        {"false": 6, "true": 6},
    ]


def test_partial_product_of_arguments():
    template = explain_template(SHAPES, "sparse")
    assert (template.instantiations, template.product) == (4, 6)


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        (get_library("ptx"), "attention_kernel"),
        (get_library(), "for_each"),
        (SHAPES, "tiled"),
        (SHAPES, "pack"),
    ],
)
def test_values_of_every_argument_sum_to_template(source, pattern):
    (row,) = cubinsize.report(cubinsize.measure(source), by="template", match=pattern).rows
    arguments = explain_template(source, pattern).arguments
    assert arguments
    for argument in arguments:
        assert sum(value.bytes for value in argument.values) == row.bytes
        assert sum(value.instructions for value in argument.values) == row.instructions
        assert sum(value.instantiations for value in argument.values) == row.kernels


def test_value_cost_equals_growth_from_building_it():
    size = explain_template(get_snapshot("head-dim"), "attention_kernel").arguments[1]
    before, after = (
        cubinsize.report(get_snapshot(variant)).totals for variant in ("base", "head-dim")
    )
    assert size.values[-1].value == "128"
    assert size.values[-1].instructions == after.instructions - before.instructions


def test_runtime_flag_saves_no_more_than_smaller_of_every_pair():
    sizes = {
        row.kernel: row.bytes for row in cubinsize.report(get_snapshot(), match="attention_k").rows
    }
    smaller = [
        min(size, sizes[name.replace("true", "false")])
        for name, size in sizes.items()
        if "true" in name
    ]
    flag = explain_template(get_snapshot(), "attention_kernel").arguments[2]
    assert (flag.saves_at_most_bytes, flag.saves_at_most_instantiations) == (sum(smaller), 6)


def test_traits_are_expanded_and_correlated_arguments_merged():
    template = explain_template(SHAPES, "tiled")
    dimension, tile, element, unused = template.arguments
    assert (template.instantiations, template.product) == (12, 12)
    assert (dimension.position, dimension.inside) == ("1.1", "Traits")
    assert count_by_value(dimension) == {"32": 4, "64": 4, "128": 4}
    assert (tile.position, tile.is_factor, count_by_value(tile)) == ("1.2", False, {"4": 4, "8": 8})
    assert {element.position, *element.varies_with} == {"1.3", "2"}
    assert [argument for argument in template.arguments if argument.never_changes_code] == [unused]


def test_architecture_filter_applies_to_template():
    template = explain_template(get_snapshot(), "attention_kernel", arch="sm_90")
    (row,) = cubinsize.report(get_snapshot(), by="template", match="attention_k", arch="sm_90").rows
    assert (template.archs, template.bytes) == (["sm_90"], row.bytes)


def test_wrapper_template_is_split_into_families():
    def format_entry(family, size):
        return f".visible .entry _Z1kI{len(family)}{family}I4TileILi{size}EEEEvv()\n{{\nret;\n}}\n"

    entries = [format_entry("Gemm", size) for size in range(9)] + [
        format_entry("Conv", size) for size in range(3)
    ]
    template = explain_template(f".version 8.0\n.target sm_90\n{''.join(entries)}".encode(), "k")
    assert [(family.value, family.instantiations) for family in template.families] == [
        ("Gemm", 9),
        ("Conv", 3),
    ]
    (size,) = template.costliest_family.arguments
    assert (size.position, size.inside, len(size.values)) == ("1.1.1", "Tile", 9)
