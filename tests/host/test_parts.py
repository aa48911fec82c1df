"""Compare the parts of the host files in testdata/host with the output of binutils."""

import pytest

from cubinsize.host.elf import read_elf_layout
from cubinsize.host.windows import read_coff_layout, read_pe_layout
from cubinsize.inputs.region import FileRegion
from cubinsize.model.contents import STRIPPED_PARTS, HostPart
from tests.conftest import TESTDATA

HOST = TESTDATA / "host"
ORACLE = {
    name: sum(int(value, 0) for value in values)
    for name, *values in map(str.split, (HOST / "oracle.txt").read_text().splitlines())
}


def read_layout(path):
    read = {".dll": read_pe_layout, ".obj": read_coff_layout}.get(path.suffix, read_elf_layout)
    with FileRegion(str(path), 0, path.stat().st_size).open() as file:
        return read(file)


def sum_parts(host, *parts):
    return sum(span.size for span in host.spans if span.part in parts)


@pytest.mark.parametrize("name", ["libscale.so", "libtool.so", "tool.o", "tool.dll"])
def test_symbol_and_debug_sizes_equal_strip_savings(name):
    original, stripped = HOST / name, HOST / name.replace(".", "-stripped.")
    saving = original.stat().st_size - stripped.stat().st_size
    # The removed sections' own names go too, and are not counted.
    assert 0 <= saving - sum_parts(read_layout(original), *STRIPPED_PARTS) < 300
    assert sum_parts(read_layout(stripped), *STRIPPED_PARTS) == 0


def test_code_stub_and_loaded_sizes_match_the_oracle():
    host = read_layout(HOST / "libscale.so")
    assert sum_parts(host, HostPart.CODE) == ORACLE["code"]
    assert host.stub_symbol_bytes == ORACLE["stubs"]
    assert host.loaded_bytes == ORACLE["loaded"]
    assert host.registers_kernels


@pytest.mark.parametrize("name", ["libtool.so", "tool.dll"])
def test_debug_data_is_not_loaded(name):
    original, stripped = HOST / name, HOST / name.replace(".", "-stripped.")
    assert read_layout(original).loaded_bytes == pytest.approx(
        read_layout(stripped).loaded_bytes, abs=100
    )


def test_object_symbols_count_as_linker_symbols():
    for name in ("tool.o", "tool.obj"):
        host = read_layout(HOST / name)
        assert sum_parts(host, HostPart.SYMBOLS) == 0
        assert sum_parts(host, HostPart.LINKER_SYMBOLS) > 150 * len("count_down")
        assert sum_parts(host, HostPart.DEBUG) > 150 * len("count_down")
