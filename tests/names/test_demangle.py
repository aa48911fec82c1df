"""Demangling takes bounded time and memory for any symbol."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pycxxfilt import itanium_demangle

import cubinsize
from cubinsize.names import demangle
from cubinsize.names.demangle import demangle_symbol
from cubinsize.snapshot import store
from tests.conftest import get_snapshot

DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def make_chain_generator(start, step):
    return lambda steps: start + "".join(step.format(f"S{DIGITS[n]}_") for n in range(steps))


def make_expression_template(steps):
    """Return the symbol of Add<Add<...>, the same type, N>, as nvcc mangles it."""
    closings = "".join(f"S{DIGITS[n]}_Li{n}EE" for n in range(1, steps + 1))
    return f"_Z4evalI3AddI{'S0_I' * steps}ffLi0EE{closings}EvPf"


def make_nested_functions(steps):
    """Return a symbol in which each function's argument and parameter is local to the previous
    one.
    """
    inner = "1fIiEvT_"
    for _ in range(steps):
        inner = f"1fIZ{inner}E1xEvT_"
    return f"_Z{inner}"


def make_nested_packs(steps):
    return f"_Z1fIJiiEEv{'DpFvT_' * steps}i{'E' * steps}"


# Each step at least doubles the demangled name.
BOMBS = {
    "templates": make_chain_generator("_Z1f1PIiiE", "S_I{0}{0}E"),
    "function types": make_chain_generator("_Z1f1A1B", "Fv{0}{0}E"),
    "pointers to members": make_chain_generator("_Z1f1A1B", "M{0}{0}"),
    "expression template": make_expression_template,
    "template parameters": make_nested_functions,
    "pack expansions": make_nested_packs,
}


@pytest.mark.parametrize("form", BOMBS)
def test_name_is_demangled_up_to_the_length_limit(form):
    for steps in range(1, 19):
        name = itanium_demangle(symbol := BOMBS[form](steps))
        assert len(name) > 2**steps
        assert demangle_symbol(symbol) == (name if len(name) <= 262_144 else None)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_oversized_name_stays_mangled_within_a_memory_limit():
    code = """if True:
        import resource, sys
        from cubinsize.names.demangle import demangle_symbol
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        print([len(demangle_symbol(symbol) or "") for symbol in sys.argv[1:]])
    """
    large = make_expression_template(12)
    symbols = [*(bomb(35) for bomb in BOMBS.values()), "_Z1f" + "P" * 20_000 + "i", large]
    process = subprocess.run([sys.executable, "-c", code, *symbols], capture_output=True, text=True)
    assert process.stdout == f"{[0] * (len(symbols) - 1) + [len(itanium_demangle(large))]}\n"


@pytest.fixture
def subprocess_requests(monkeypatch):
    """The symbols that are sent to the demangler subprocess."""
    requests, original = [], demangle._DemanglerProcess.demangle
    monkeypatch.setattr(
        demangle._DemanglerProcess,
        "demangle",
        lambda self, symbol: requests.append(symbol) or original(self, symbol),
    )
    return requests


def create_crafted_symbols(count):
    return [
        make_expression_template(35).replace("4eval", f"4e{index:03}") for index in range(count)
    ]


def test_crafted_symbols_in_a_snapshot_stop_the_renaming(
    tmp_path, monkeypatch, subprocess_requests
):
    symbols = create_crafted_symbols(200)
    names = ["stored"] * len(symbols)
    snapshot = replace(get_snapshot(), symbols=symbols, names=names, templates=names)
    with monkeypatch.context() as patch:
        patch.setattr(store, "NAMING_VERSION", 0)
        store.write_snapshot(snapshot, tmp_path / "crafted.snap")
    assert cubinsize.load_snapshot(tmp_path / "crafted.snap").names == names
    assert 0 < len(subprocess_requests) < 30


def test_crafted_symbols_in_a_binary_stay_mangled(subprocess_requests):
    symbols = create_crafted_symbols(200)
    entries = "".join(f".visible .entry {symbol}()\n{{\nret;\n}}\n" for symbol in symbols)
    ptx = f".version 8.0\n.target sm_80\n.address_size 64\n{entries}"
    assert cubinsize.measure(ptx.encode(), workers=1).names == symbols
    assert 0 < len(subprocess_requests) < 60
    assert demangle_symbol("_Z1fv") == "f()"


def test_concurrent_threads_get_the_results():
    symbols = [f"_Z3000{chr(97 + n % 26) * 3000}v" for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(demangle_symbol, symbols)) == [
            f"{symbol[6:-1]}()" for symbol in symbols
        ]


def test_subprocess_start_failure_raises_an_error(monkeypatch, tmp_path):
    demangle._close_processes()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(cubinsize.CubinsizeError, match="cannot run"):
        demangle_symbol(make_expression_template(20))
