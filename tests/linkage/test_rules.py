"""Which translation units need `-rdc`, given their external symbols."""

import numpy as np
import pytest

from cubinsize.arrays import to_ints
from cubinsize.linkage.rules import UnitInterface, find_rdc_units
from cubinsize.model.rows import Rows, make_zero_sizes


def find_units(interfaces, **columns):
    """Apply the rules to three units with one function each, which is a kernel by default."""
    units = to_ints([0, 1, 2])
    columns = {"is_kernel": [True] * 3} | columns
    rows = Rows.create(
        units, make_zero_sizes(3), symbol=units, **{k: np.array(v) for k, v in columns.items()}
    )
    return find_rdc_units(dict(enumerate(interfaces)), rows, units, np.ones(3, np.bool_))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (UnitInterface(imports={"f"}), UnitInterface(functions={"f"}), {0, 1}),
        (UnitInterface(imports={"v"}), UnitInterface(variables={"v"}), {0, 1}),
        (UnitInterface(variables={"v"}), UnitInterface(variables={"v"}), {0, 1}),
        (UnitInterface(functions={"f"}), UnitInterface(functions={"f"}), set()),
    ],
)
def test_units_need_rdc_only_if_they_share_a_symbol(first, second, expected):
    assert find_units([first, second, UnitInterface(functions={"other"})]) == expected


def test_indirect_call_needs_rdc_in_every_unit_with_a_device_function():
    columns = {"is_kernel": [True, False, True], "calls_indirectly": [True, False, False]}
    assert find_units([UnitInterface()] * 3, **columns) == {0, 1}
