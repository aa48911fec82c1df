"""Source lines, inlining, helper functions and the instruction mix, against nvdisasm's output."""

import json
import random
import re
from collections import Counter
from functools import cache

import pytest
from elftools.elf.elffile import ELFFile

import cubinsize
from cubinsize.cubin.line_program import LineRow
from cubinsize.cubin.opcodes import get_opcode_classes
from cubinsize.file_names import get_base_name
from cubinsize.measuring.measure import open_measurement
from cubinsize.model.mix import CLASSES
from cubinsize.query.function_code import read_function_code
from cubinsize.query.line_attribution import InstructionOrigin, attribute_instructions
from tests.conftest import TESTDATA

LINES = TESTDATA / "lines"
BUILDS = sorted(path.stem for path in LINES.glob("*.cubin"))
OPTIMIZED = [build for build in BUILDS if not build.startswith(("debug", "cub"))]
PLAIN = LINES / "lineinfo-13.0-sm_90.cubin"

# From NVIDIA's instruction set reference. The first match wins.
CLASS_BY_MNEMONIC = {
    "tensor": r".*MMA|UTCCP|LDTM|STTM",
    "fp64": r"D(ADD|MUL|FMA|SETP)",
    "fp16": r"H(ADD|MUL|FMA|SET|SETP|MNMX)2",
    "special_function": r"MUFU",
    "conversion": r"U?([FI]2[FI]P?|FRND)",
    "fp32": r"U?F(ADD|MUL|FMA|SETP?|SEL|MNMX|CHK)\d?",
    "local_memory": r"LDL|STL",
    "shared_memory": r"LDSM?|STSM?|ATOMS|STAS",
    "constant_memory": r"U?LDCU?",
    "barrier": r"B2R|BAR|.*(DEP|MEM|ERR|UTC|UCGA)BAR.*|WARPSYNC|WARPGROUP|SYNCS|ARRIVES|FENCE",
    "warp": r"VOTEU?|ELECT|C?REDUX|SHFL|MATCH",
    "global_memory": r"(LD|ST|ATOM|RED)G?|LDG(STS|MC)|TEX|TLD4?|TX[DQ]|SU(LD|ST|RED)"
    r"|UTMA(LDG|STG|PF)|UBLK.*",
    "call": r"CALL",
    "branch": r"BRA|BRXU?|BSSY|BSYNC|BREAK|EXIT|RET",
    "move": r"U?(MOVM?|SEL|PRMT)|(C?S|U?P|R)2U?[RP]",
    "integer": r"U?(V?I(ADD|MAD|MNMX|SETP|ABS|DP).*|LEA|P?LOP3|SHF|SGXT|BMSK|FLO|POPC|BREV)"
    r"|VABSDIFF4?",
}


def classify_mnemonic(mnemonic):
    matches = (
        name for name, pattern in CLASS_BY_MNEMONIC.items() if re.fullmatch(pattern, mnemonic)
    )
    return next(matches, "other")


@cache
def load_listing(build):
    """Return [offset, mnemonic, helper, line, chain] per instruction, by function, without
    padding.
    """
    functions = json.loads((LINES / f"{build}.json").read_text())
    for instructions in functions.values():
        while instructions[-1][1] == "NOP":
            instructions.pop()
        assert instructions.pop()[1] == "BRA"
    return functions


def explain_largest(source, match):
    (kernel,) = cubinsize.explain(source, match=match, workers=1).kernels
    return kernel.largest


def list_inline_chain(rows, index):
    locations = []
    while index is not None:
        locations.append(f"{get_base_name(rows[index].file)}:{rows[index].line}")
        index = rows[index].call_site
    return locations


def test_all_builds_are_present():
    assert len(BUILDS) == 9


@pytest.mark.parametrize("build", BUILDS)
def test_every_instruction_line_equals_nvdisasm(build):
    expected, actual = {}, {}
    with open_measurement(LINES / f"{build}.cubin", workers=1) as (snapshot, images):
        for row in (snapshot.rows.instructions > 0).nonzero()[0]:
            symbol = snapshot.symbols[snapshot.rows.symbol[row]]
            body = read_function_code(snapshot, row, *images[0])
            rows = body.read_line_rows()
            indices = (
                body.map_instructions_to_rows(rows).tolist() if rows else [-1] * len(body.offsets)
            )
            for index, offset in zip(indices, body.offsets.tolist(), strict=True):
                actual[symbol, offset] = list_inline_chain(rows, index) if index >= 0 else [None]
    for symbol, instructions in load_listing(build).items():
        for offset, _, _, line, printed in instructions:
            expected[symbol, offset] = line
            assert not printed or actual[symbol, offset] == printed
    assert {key: locations[0] for key, locations in actual.items()} == expected
    assert len(set(expected.values())) > 10


@pytest.mark.parametrize("build", BUILDS)
def test_line_helper_and_mix_counts_equal_nvdisasm(build):
    for symbol, instructions in load_listing(build).items():
        cost = explain_largest(LINES / f"{build}.cubin", symbol)
        code = cost.code
        assert cost.instructions == len(instructions)

        routines = Counter(instruction[2] for instruction in instructions if instruction[2])
        assert [helper.instructions for helper in code.routines] == sorted(routines.values())[::-1]

        if build.endswith("sm_52"):
            assert code.mix is None
        else:
            assert +Counter(code.mix) == Counter(
                classify_mnemonic(instruction[1]) for instruction in instructions
            )

        expected = Counter(instruction[3] for instruction in instructions)
        if code.source is None:
            assert set(expected) == {None}
            continue
        actual = Counter()
        for line in code.source.lines:
            actual[line.file and f"{get_base_name(line.file)}:{line.line}"] += line.instructions
        assert actual == expected
        assert sum(line.instructions for line in code.source.outer_lines) == len(instructions)


def test_every_recorded_opcode_has_expected_class():
    recorded = json.loads((LINES / "opcodes.json").read_text())
    assert len(recorded) > 400
    get_table, mismatches = cache(get_opcode_classes), []
    for key, sms in recorded.items():
        mnemonic, opcode = key.split()
        for sm in sms:
            actual = CLASSES[get_table(sm)[int(opcode, 16) & 0x1FF]]
            if actual != classify_mnemonic(mnemonic):
                mismatches.append((key, sm, actual))
    assert not mismatches


@pytest.mark.parametrize("build", OPTIMIZED)
def test_inlined_functions_have_call_site_counts(build):
    wave, square = explain_largest(LINES / f"{build}.cubin", "inlined").code.source.inlined
    assert (wave.function, wave.places) == ("wave(float, float)", 3)
    assert (square.function, square.places) == ("square(float, float)", 6)
    by_line = Counter(instruction[3] for instruction in load_listing(build)["inlined"])
    assert square.instructions == square.own_instructions == by_line["lines.cuh:2"]
    assert wave.instructions == square.instructions + by_line["lines.cuh:8"]


@pytest.mark.parametrize("build", ["linked-12.4-sm_80", "linked-13.5-sm_100"])
def test_later_translation_unit_of_a_link_has_the_names(build):
    (halved,) = explain_largest(LINES / f"{build}.cubin", "elsewhere").code.source.inlined
    assert (halved.function, get_base_name(halved.call_file)) == ("halved(int)", "other.cu")


@pytest.mark.parametrize("build", OPTIMIZED)
def test_unrolled_loop_is_the_largest_line(build):
    top = explain_largest(LINES / f"{build}.cubin", "unrolled").code.source.lines[0]
    assert "sum = sum *" in (LINES / get_base_name(top.file)).read_text().splitlines()[top.line - 1]


def test_inlined_pow_is_the_largest_line():
    code = explain_largest(TESTDATA / "questions" / "chemistry.fatbin", "react").code
    source = (TESTDATA / "questions" / "chemistry.cu").read_text().splitlines()
    assert "pow(" in source[code.source.lines[0].line - 1]
    (rate,) = code.source.inlined
    assert rate.places == 2  # however often the loop around the first is unrolled
    assert {"pow", "FP64 division"} <= {routine.purpose for routine in code.routines}


def test_helper_names_omit_the_kernel():
    assert [helper.name for helper in explain_largest(PLAIN, "calls").code.routines] == [
        "collatz(int)"
    ]
    (division,) = explain_largest(PLAIN, "divides").code.routines
    assert (division.name, division.purpose) == ("__cuda_sm20_div_s64", "64-bit integer division")


def test_recursively_inlined_function_counts_once():
    depth = 5000
    rows = [LineRow(0, "a.cu", 1, None, None)]
    rows += [LineRow(16 * site, "a.cu", 2, site, "_Z4downi") for site in range(depth)]
    (down,) = attribute_instructions(
        rows, {InstructionOrigin(row, None): 1 for row in range(len(rows))}
    ).inlined
    assert (down.instructions, down.places, down.is_wrapper) == (depth, depth, False)


def find_section(path, name):
    with path.open("rb") as file:
        header = ELFFile(file).get_section_by_name(name)
        return header["sh_offset"], header["sh_size"]


@pytest.mark.parametrize(
    ("name", "start", "filler", "cause"),
    [
        (".debug_line", 0, b"\xff", "a unit runs past its end"),
        (".debug_line", 4, b"\xff", "not where its relocation says"),
        (".debug_line", -3, b"\x80", "truncated"),
        (".debug_str", 0, b"x", "an inlined function has no name"),
    ],
)
def test_corrupt_line_table_gives_cause_and_other_metrics(name, start, filler, cause):
    offset, size = find_section(PLAIN, name)
    data = bytearray(PLAIN.read_bytes())
    data[offset + start % size : offset + size] = filler * (size - start % size)
    code = explain_largest(data, "unrolled" if start < 0 else "inlined").code
    assert cause in code.line_table_damage
    assert code.source is None
    assert code.mix


@pytest.mark.parametrize("name", [".debug_line", ".rela.debug_line", ".debug_str"])
def test_random_corruption_gives_consistent_lines_or_the_cause(name):
    offset, size = find_section(PLAIN, name)
    rng, corrupt_count = random.Random(8), 0
    for _ in range(60):
        data = bytearray(PLAIN.read_bytes())
        for _ in range(rng.randint(1, 6)):
            data[offset + rng.randrange(size)] = rng.choice([0, 0xFF, 0x80, rng.randrange(256)])
        explanation = cubinsize.explain(data, match="inlined", workers=1)
        assert cubinsize.render(explanation)
        cost = explanation.kernels[0].largest
        corrupt_count += cost.code.line_table_damage is not None
        if source := cost.code.source:
            assert sum(line.instructions for line in source.lines) == cost.instructions
    assert corrupt_count
