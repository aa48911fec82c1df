"""The metrics of single functions. Expected values follow from the sources in testdata/reading."""

import re
import struct

import pytest

import cubinsize
from tests.conftest import get_library
from tests.samples import (
    FILL,
    REVERSE,
    SAMPLES_DIRECTORY,
    find_section_headers,
    get_function_rows,
    get_kernel_metrics,
    get_section_span,
    get_totals,
    patch_bytes,
    read_sample,
)

BUILDS = [
    ("resources-11.8.sm_35.cubin", "sm_35"),
    ("resources-11.8.sm_80.cubin", "sm_80"),
    *(("resources-12.4.fatbin", f"sm_{sm}") for sm in ("50", "61", "70", "90a")),
    *(("resources-13.0.fatbin", f"sm_{sm}") for sm in ("75", "80", "90", "100", "120")),
    *(("resources-13.5.fatbin", f"sm_{sm}") for sm in ("90a", "100f", "120a")),
]
POOLED = "_Z6pooledILi64EEvPi"


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_resources_match_the_source(name, arch):
    functions = get_function_rows(SAMPLES_DIRECTORY / name, arch=arch)
    assert functions["shared_100"].shared_bytes == 112  # `extern __shared__` aligns its end to 16
    assert functions["shared_dynamic"].shared_bytes == functions["empty"].shared_bytes == 0
    assert functions["parameters_48"].parameter_bytes == 48
    assert functions["empty"].parameter_bytes == functions["empty"].stack_bytes == 0
    assert functions["stack_256"].stack_bytes == 256
    assert 128 <= functions["callee_has_frame"].stack_bytes <= 136
    assert functions["recursive"].stack_bytes is None
    assert functions["recursive_with_frame"].stack_bytes is None


def test_local_array_is_not_a_spill():
    functions = get_function_rows(SAMPLES_DIRECTORY / "resources-13.0.fatbin", arch="sm_90")
    assert functions["spilling"].spills > 0
    assert functions["spilling"].registers == 32
    assert functions["stack_256"].spills == 0


def test_spills_are_unknown_if_the_toolkit_omits_them():
    assert {
        row.spills
        for row in get_function_rows(SAMPLES_DIRECTORY / "resources-12.4.fatbin").values()
    } == {None}


def test_larger_of_two_stack_records_applies():
    cubin = read_sample("resources-11.8.sm_80.cubin")
    # Each function has a frame record and a stack record. Make both stack records, one of them 0.
    for record in (b"\x04\x11\x08\x00", b"\x04\x12\x08\x00"):
        duplicated, count = re.subn(record + rb"(....)\0\x01\0\0", rb"%s\1\0\0\0\0" % record, cubin)
        duplicated = duplicated.replace(b"\x04\x11\x08\x00", b"\x04\x12\x08\x00")
        assert count > 0
        assert get_function_rows(duplicated)["stack_256"].stack_bytes == 256


def test_sm_35_padding_is_not_counted():
    functions = get_function_rows(SAMPLES_DIRECTORY / "resources-11.8.sm_35.cubin")
    assert all(0 < row.code_bytes // 64 * 7 - row.instructions <= 7 for row in functions.values())


def test_instructions_are_unknown_below_sm_35():
    cubin = patch_bytes(read_sample("resources-11.8.sm_35.cubin"), 48, "B", 30)
    assert {row.instructions for row in get_function_rows(cubin).values()} == {None}
    assert get_totals(cubin).instructions is None


def test_link_dependent_metrics_are_unknown_before_linking():
    before, after = (
        get_function_rows(SAMPLES_DIRECTORY / "calls.o"),
        get_function_rows(SAMPLES_DIRECTORY / "librdc.so"),
    )
    assert before["alone"].stack_bytes == 256  # cuobjdump prints 0
    assert before["diamond"].stack_bytes is None
    assert before[POOLED].shared_bytes is None
    assert after[POOLED].shared_bytes == 256


@pytest.mark.parametrize("name", ["librdc.so", "librdc-12.4.so", "calls.o", "calls-debug.fatbin"])
def test_reachable_instructions_count_every_callee_once(name):
    functions = get_function_rows(SAMPLES_DIRECTORY / name)
    reaches = {
        "diamond": ["left", "right", "leaf"],
        "cycle": ["even", "odd"],
        "indirect": ["dispatch"],  # and not pointed_at
        "alone": [],
    }
    for kernel, callees in reaches.items():
        expected = sum(functions[function].instructions for function in [kernel, *callees])
        assert functions[kernel].reachable_instructions == expected
        assert functions[kernel].indirect_calls == (kernel == "indirect")
    assert functions["leaf"].device_function
    assert functions["leaf"].kernels == 0


def test_calls_are_followed_across_units_once_linked():
    functions = get_function_rows(SAMPLES_DIRECTORY / "librdc.so")
    expected = functions["across_units"].instructions + functions["elsewhere"].instructions
    assert functions["across_units"].reachable_instructions == expected


def test_whole_program_callees_are_part_of_the_kernel():
    functions = get_function_rows(SAMPLES_DIRECTORY / "calls-whole.fatbin")
    assert set(functions) == {"diamond", "cycle", "indirect", "alone", POOLED}
    assert all(row.reachable_instructions == row.instructions for row in functions.values())
    assert functions["cycle"].stack_bytes is None


def test_fingerprint_covers_code_constants_and_targets_but_not_the_name():
    cubin = read_sample("twins.cubin")

    def get_code(name):
        start, size = get_section_span(cubin, f".text.{name}")
        return cubin[start : start + size]

    fingerprints = {name: row.fingerprint for name, row in get_function_rows(cubin).items()}
    assert fingerprints["original"] == fingerprints["renamed"] != fingerprints["other_code"]
    for difference in ("target", "constant"):
        assert get_code(f"first_{difference}") == get_code(f"second_{difference}")
        assert fingerprints[f"first_{difference}"] != fingerprints[f"second_{difference}"]


def test_fingerprints_are_independent_of_the_source_directory():
    base, moved = (
        sorted(
            row.fingerprint
            for row in get_function_rows(get_library(variant), "symbol,arch").values()
        )
        for variant in ("base", "moved")
    )
    assert base == moved


def test_category_bytes_equal_section_sizes():
    cubin = read_sample("small.sm_100f.cubin")
    sizes = {
        key[1]: row.bytes
        for key, row in get_function_rows(cubin, "symbol,category", match=FILL).items()
    }

    def sum_sections(*prefixes):
        return sum(get_section_span(cubin, f"{prefix}.{FILL}")[1] for prefix in prefixes)

    assert sizes["code"] == sum_sections(".text")
    assert sizes["constants"] == sum_sections(".nv.constant0")
    assert sizes["attributes"] == sum_sections(".nv.info")
    assert sizes["mercury"] == sum_sections(".nv.capmerc.text", ".nv.merc.nv.info")
    assert sizes["headers"] == 64 * sum(name.endswith(FILL) for name in find_section_headers(cubin))


def insert_empty_sections(cubin, extra):
    """Insert empty sections after the symbol table, with ELF's extended numbering."""
    headers = [cubin[offset : offset + 64] for offset in find_section_headers(cubin).values()]
    symtab = list(find_section_headers(cubin)).index(".symtab")

    def shift_index(index):
        return index + extra if index > symtab else index

    start, size = get_section_span(cubin, ".symtab")
    extended_indices = b""
    for offset in range(start + 6, start + size, 24):
        (index,) = struct.unpack_from("<H", cubin, offset)
        extended_indices += struct.pack("<I", shift_index(index))
        cubin = patch_bytes(cubin, offset, "H", min(shift_index(index), 0xFFFF))
    for position, header in enumerate(headers):
        flags, link, info = struct.unpack_from("<8xQ24xII", header)
        is_code = flags & 4  # its sh_info is a symbol
        info = info if is_code or position == symtab else shift_index(info)
        headers[position] = patch_bytes(header, 40, "II", shift_index(link), info)
    headers[0] = patch_bytes(headers[0], 32, "Q", len(headers) + extra)
    indices = struct.pack("<4xI16xQQI20x", 18, len(cubin), len(extended_indices), symtab)
    headers.insert(symtab + 1, indices + bytes(64 * (extra - 1)))
    cubin = patch_bytes(patch_bytes(cubin, 40, "Q", len(cubin) + len(extended_indices)), 60, "H", 0)
    return cubin + extended_indices + b"".join(headers)


@pytest.mark.parametrize("index", [0xFFF2, 70_000])
def test_extended_section_numbering_yields_the_same_kernels(index):
    """ptxas 12.4 writes 0xFFF2, which ELF reserves, as if it were an ordinary index."""
    cubin = read_sample("small.sm_80.cubin")
    extra = index - list(find_section_headers(cubin)).index(".text.fill")
    assert get_kernel_metrics(insert_empty_sections(cubin, extra)) == get_kernel_metrics(cubin)


@pytest.mark.parametrize(
    ("name", "arch", "toolkit"),
    [
        ("resources-11.8.sm_35.cubin", "sm_35", "11.8"),
        ("small-12.4.sm_90a.cubin", "sm_90a", "12.4"),
        ("small.sm_80.cubin", "sm_80", "13.0"),
        ("small.sm_90a.cubin", "sm_90a", "13.0"),
        ("small.sm_100f.cubin", "sm_100f", "13.0"),
        ("small.ptx", "compute_90", "13.0"),
    ],
)
def test_bare_image_has_architecture_and_toolkit(name, arch, toolkit):
    (image,) = cubinsize.measure(SAMPLES_DIRECTORY / name).images
    assert (image.arch, image.toolkit) == (arch, toolkit)


def test_mercury_section_is_not_a_second_kernel():
    functions = get_function_rows(SAMPLES_DIRECTORY / "small.sm_100f.cubin")
    assert {name: row.copies for name, row in functions.items()} == {FILL: 1, REVERSE: 1}
