"""Disassemble x86-64 instructions with capstone, in Intel syntax."""

import re
from collections.abc import Iterator
from functools import cache

import capstone

# (address, size, mnemonic with any prefix, operands)
Instruction = tuple[int, int, str, str]

NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|\d)\b")
_RELATIVE = re.compile(r"(?:qword ptr )?\[rip ([+-]) (\w+)\]")


@cache
def _get_disassembler() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


def disassemble(code: bytes, address: int) -> Iterator[Instruction]:
    """Yield the instructions of `code`, up to the first invalid one."""
    return _get_disassembler().disasm_lite(code, address)  # type: ignore[no-any-return]


def strip_prefixes(mnemonic: str) -> str:
    """Remove prefixes such as `notrack` and `repz` from `mnemonic`."""
    return mnemonic.rpartition(" ")[2]


def parse_address(operand: str, next_address: int) -> int | None:
    """Return the address in an immediate or RIP-relative `operand`, or None."""
    if relative := _RELATIVE.fullmatch(operand):
        return next_address + int(relative[1] + relative[2], 0)
    return int(operand, 0) if NUMBER.fullmatch(operand) else None
