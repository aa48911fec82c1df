"""The columns of a function's instruction mix. docs/explain.md defines each class."""

KNOWN_SMS = range(70, 122)  # other architectures have different or unverified opcode encodings

CLASSES = (
    "fp64", "fp32", "fp16", "tensor", "special_function", "integer", "conversion", "move",
    "global_memory", "shared_memory", "local_memory", "constant_memory", "warp", "barrier",
    "branch", "call", "other",
)  # fmt: skip

# CLASSES sum to the instruction count. LOOPS and DIVISIONS count patterns among those instructions.
LOOPS = "loops"  # backward branches
DIVISIONS = "integer_divisions"  # by a divisor that is not a compile-time constant
HELPER_BITS = "routines"
COLUMNS = (*CLASSES, LOOPS, DIVISIONS, HELPER_BITS)

# The compiler's slow helper functions, and the source operation that each implements. Snapshots
# store one bit per entry in this order, so append new entries.
HELPER_FUNCTIONS = {
    r"__internal_accurate_pow": "pow",
    r"__internal_trig_reduction": "sin, cos or tan",
    r"__internal_lgamma": "lgamma",
    r"__cuda_sm\w+_(div|rem)_[su]64": "64-bit integer division",
    r"__cuda_sm\w+_(div|rem)_[su]16": "16-bit integer division",
    r"__cuda_sm\w+_div_\w*f64": "FP64 division",
    r"__cuda_sm\w+_div_\w*f32": "FP32 division",
    r"__cuda_sm\w+_(dblrcp|rcp_\w*f64)": "FP64 reciprocal",
    r"__cuda_sm\w+_rcp_\w*f32": "FP32 reciprocal",
    r"__cuda_sm\w+_dr?sqrt": "FP64 square root",
    r"__cuda_sm\w+_sqrt_\w*f32": "FP32 square root",
}


def decode_helper_bits(bits: int) -> list[str]:
    return [
        operation for index, operation in enumerate(HELPER_FUNCTIONS.values()) if bits >> index & 1
    ]
