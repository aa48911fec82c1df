"""Classification of short PTX kernel bodies. cubin/bodies.py does the same for SASS."""

import re

from cubinsize.cubin.bodies import ASSERT_FUNCTION, DIAGNOSTIC_FUNCTIONS, MAX_STUB_INSTRUCTIONS
from cubinsize.model.rows import BodyKind

# PTX needs several statements per call argument, where SASS needs at most one instruction.
_MAX_STUB_STATEMENTS = 2 * MAX_STUB_INSTRUCTIONS
MAX_STUB_LINES = 4 * _MAX_STUB_STATEMENTS  # a longer kernel is assumed to be nontrivial

# A regex with a literal prefix is many times faster to search, and most kernels have a store.
_STORE = re.compile(rb"st\.(?<![\w.$%]st\.)(?!(?:[\w.:]{0,39}\.)?(?:param|local|shared))")
_OTHER_WRITE = re.compile(
    rb"(?<![\w.$%])(?:atom|red|sust|sured|cp|wmma\.store|multimem\.(?:st|red|cp)|tensormap)\."
)
_CALLEE = re.compile(rb"(?<![\w.$%])call(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([\w$%]+)")
_TRAP = re.compile(rb"(?<![\w.$%])(?:trap|brkpt)\s*;")
_CONDITION = re.compile(rb"@!?[%\w]|(?<![\w.$%])br[ax]\b")


def classify_ptx_body(text: bytes) -> BodyKind:
    """Classify `text`, which is one kernel without comments."""
    code = text.partition(b"{")[2]
    if _STORE.search(code) or _OTHER_WRITE.search(code):
        return BodyKind.NONTRIVIAL
    callees = set(_CALLEE.findall(code))
    if callees.difference(DIAGNOSTIC_FUNCTIONS):
        return BodyKind.NONTRIVIAL
    if code.count(b";") > _MAX_STUB_STATEMENTS:
        return BodyKind.INCONCLUSIVE
    aborts = ASSERT_FUNCTION in callees or _TRAP.search(code)
    return BodyKind.TRAPS if aborts and not _CONDITION.search(code) else BodyKind.NO_OP
