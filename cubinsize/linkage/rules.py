"""The rules for when a translation unit needs `-rdc`."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from cubinsize.arrays import Bools, Ints, list_unique
from cubinsize.model.rows import NONE, Rows


@dataclass
class UnitInterface:
    """The external symbols of one translation unit."""

    imports: set[Hashable] = field(default_factory=set)
    functions: set[Hashable] = field(default_factory=set)
    variables: set[Hashable] = field(default_factory=set)


def find_rdc_units(
    interfaces: Mapping[int, UnitInterface], rows: Rows, unit_of_row: Ints, is_link_input: Bools
) -> set[int]:
    """Return the units that share a function, a variable or a function pointer with another.

    `is_link_input` selects the rows of the units in `interfaces`.
    """
    imported = {symbol for interface in interfaces.values() for symbol in interface.imports}
    # The link merges an inline variable that several units define. Without it, each has its own.
    definitions = Counter(name for interface in interfaces.values() for name in interface.variables)
    shared_variables = imported | {name for name, count in definitions.items() if count > 1}
    units = {
        unit
        for unit, interface in interfaces.items()
        if interface.imports
        or interface.functions & imported
        or interface.variables & shared_variables
    }
    # A function pointer is valid only within one link, and may come from any unit.
    if (rows.calls_indirectly & is_link_input).any():
        is_device_function = (rows.symbol != NONE) & ~rows.is_kernel
        units.update(
            list_unique(unit_of_row[is_link_input & (rows.calls_indirectly | is_device_function)])
        )
    return units
