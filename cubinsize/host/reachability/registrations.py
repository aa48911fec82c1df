"""Find the calls that register each kernel's host stub with the CUDA runtime.

nvcc and clang emit `__cudaRegisterFunction(handle, stub, name, name, ...)` for each kernel. It
takes the address of every stub, launched or not, so these references must not count.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import NamedTuple

from cubinsize.arrays import Bools, Ints, to_ints
from cubinsize.host.reachability.instructions import Instruction, parse_address

_REGISTER_ALIASES = [
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h") for x in "abcd"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
]
_BASE_REGISTER = {name: names[0] for names in _REGISTER_ALIASES for name in names}
# 64- and 32-bit names: a write replaces the whole register
_FULL_WIDTH = {name: names[0] for names in _REGISTER_ALIASES for name in names[:2]}
_TOKEN = re.compile(r"\w+")

_STUB_AND_NAMES = ("rsi", "rdx", "rcx")
_OTHER_ARGUMENTS = ("rdi", "r8", "r9")
_CALLER_SAVED = (*_STUB_AND_NAMES, *_OTHER_ARGUMENTS, "rax", "r10", "r11")
_OVERWRITING = ("mov", "movabs", "lea", "pop")
# These touch no tracked register that their operands do not name.
_EXPLICIT = re.compile(r"v?mov[aud]\w+|v?p?xor(ps)?|vzeroupper|push|add|sub|and|or|nop|endbr64")


class RegisterValue(NamedTuple):
    """An address in a register, and the bounds of the instruction that loaded it."""

    address: int
    start: int
    end: int


class Registration(NamedTuple):
    callee: int
    stub: int  # its address, or that of the slot that holds it
    name: int
    exclusive_arguments: tuple[RegisterValue, ...]  # the arguments that have no other use


def find_registrations(
    functions: Iterable[list[Instruction]], is_stub_address: Callable[[Ints], Bools]
) -> list[Registration]:
    """Return the candidate calls to the most common callee, since a stripped file does not name it.

    If that is another function, the real registrations count as references and keep every kernel.
    """
    candidates = [call for function in functions for call in _iter_registrations(function)]
    # Variables are registered by a call of the same shape.
    candidates = list(
        compress(candidates, is_stub_address(to_ints([call.stub for call in candidates])))
    )
    callees = Counter(call.callee for call in candidates).most_common(1)
    return [call for call in candidates if call.callee == callees[0][0]]


def _iter_registrations(function: list[Instruction]) -> Iterator[Registration]:
    """Track addresses through the registers of `function`, and yield its registration calls."""
    live_values: dict[str, RegisterValue] = {}
    used: set[RegisterValue] = set()
    calls: list[tuple[int, list[RegisterValue]]] = []

    def mark_used(registers: Iterable[str | None]) -> None:
        used.update(
            live_values.pop(register) for register in list(registers) if register in live_values
        )

    for address, size, mnemonic, operands in function:
        if operands == "0":  # half of all instructions here are `push 0`
            continue
        first, _, second = operands.partition(", ")
        if first in _FULL_WIDTH and (
            mnemonic in _OVERWRITING or (mnemonic, first) == ("xor", second)
        ):
            value = live_values.get(_FULL_WIDTH.get(second, "")) if mnemonic == "mov" else None
            if (target := parse_address(second, address + size)) is not None:
                value = RegisterValue(target % (1 << 63), address, address + size)
            elif not value and mnemonic != "xor":
                mark_used(map(_BASE_REGISTER.get, _TOKEN.findall(second)))
            live_values.pop(_FULL_WIDTH[first], None)
            if value:
                live_values[_FULL_WIDTH[first]] = value
        elif mnemonic == "call" and (
            call := _match_registration(operands, address + size, live_values)
        ):
            calls.append(call)
            mark_used(_OTHER_ARGUMENTS)
            live_values = {
                name: value for name, value in live_values.items() if name not in _CALLER_SAVED
            }
        elif mnemonic in _OVERWRITING or _EXPLICIT.fullmatch(mnemonic):
            mark_used(map(_BASE_REGISTER.get, _TOKEN.findall(operands)))
        else:
            mark_used(live_values)
    mark_used(live_values)

    callees = Counter(
        value
        for value, _ in {(argument, target) for target, values in calls for argument in values}
    )
    for callee, values in calls:
        exclusive = tuple(value for value in values if value not in used and callees[value] == 1)
        yield Registration(callee, values[0].address, values[1].address, exclusive)


def _match_registration(
    operand: str, next_address: int, live_values: dict[str, RegisterValue]
) -> tuple[int, list[RegisterValue]] | None:
    values = [live_values[register] for register in _STUB_AND_NAMES if register in live_values]
    if len(values) < len(_STUB_AND_NAMES) or values[1].address != values[2].address:
        return None
    callee = (
        live_values[operand].address
        if operand in live_values
        else parse_address(operand, next_address)
    )
    return None if callee is None else (callee, values)
