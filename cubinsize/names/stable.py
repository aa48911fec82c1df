"""Derive a function's readable name, without the parts that change between builds."""

import re
from functools import lru_cache
from typing import NamedTuple

from cubinsize.model.symbol_tags import OPENMP_FILE_ID, search_tag
from cubinsize.names.demangle import charge_symbol, demangle_symbol
from cubinsize.names.parser import split_function

# Increment this with any change to the derived names: older snapshots are then named again.
NAMING_VERSION = 2

# With -rdc, a static kernel's symbol starts with this, then N characters of unit ID and a `_`.
_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_")

# Scopes that hold a unit ID, a library's version or the architecture list. Each key is a substring
# of the symbol, as a cheap precheck.
_UNSTABLE_SCOPES = {
    "_INTERNAL_": re.compile(r"_INTERNAL_[0-9a-f]\w*::"),
    "CUB_": re.compile(r"CUB_\d{6}_\w+::"),
    "THRUST_": re.compile(r"THRUST_\d{6}_\w+::"),
    "_V_": re.compile(r"_V_\d{6}_\w+::"),
    "_RMM_": re.compile(r"_RMM_\d+_\d+::"),
    "3std3__": re.compile(r"__\d::(?:(?<=cuda::std::.{5})|(?<=cuda::.{5}))"),
}
# nvcc's clones of a function are f$1, f$2, ..., and its string literals are $str, $str$1, ... GCC's
# f$_omp_fn$0 and f$_omp_fn$1 are distinct functions.
_COUNTER = re.compile(r"(?<!\$_omp_fn)\$\d+$")
# LLVM's suffixes for internal linkage: from clang, ThinLTO and -funique-internal-linkage-names.
_LLVM_SUFFIX = re.compile(r"(?<=.)(?:__intern__|(?:\.|_\$_)(?:llvm|__uniq|intern)(?:\.|_\$_)).*")


class StableName(NamedTuple):
    name: str  # without the return type
    template: str


@charge_symbol()
def get_stable_name(symbol: str, *, is_kernel: bool) -> StableName:
    symbol = _strip_linkage_affixes(symbol)
    if tag := search_tag(symbol):
        symbol = symbol[: tag.start()] + symbol[tag.end() :]
    text = _demangle_stable(symbol)
    if text is None:
        return StableName(symbol, symbol)
    return StableName(*split_function(text, is_kernel=is_kernel))


def has_unit_id(symbol: str) -> bool:
    """Return whether `symbol` has a unit ID, and so internal linkage regardless of its binding."""
    return "_GLOBAL__N_" in symbol or "_INTERNAL_" in symbol or symbol.startswith("__nv_static_")


@lru_cache(maxsize=4096)
@charge_symbol()
def get_link_name(symbol: bytes) -> str:
    """Return the stable name of a function or variable, for comparing relocation targets."""
    plain = OPENMP_FILE_ID.sub("", _strip_linkage_affixes(decode_symbol(symbol)))
    return _demangle_stable(plain) or plain


def decode_symbol(symbol: bytes) -> str:
    return symbol.decode(errors="backslashreplace")


def _strip_linkage_affixes(symbol: str) -> str:
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :] or symbol
    if "__intern__" in symbol or "." in symbol or "$" in symbol:
        symbol = _COUNTER.sub("", _LLVM_SUFFIX.sub("", symbol)) or symbol
    return symbol


def _demangle_stable(symbol: str) -> str | None:
    text = demangle_symbol(symbol)
    if text is None:
        return None
    for indicator, scope in _UNSTABLE_SCOPES.items():
        if indicator in symbol:
            text = scope.sub("", text)
    return text.replace("::<", "<") if symbol.startswith("_R") else text  # Rust's f::<T>
