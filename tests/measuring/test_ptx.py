import pytest

import cubinsize
from tests.samples import (
    FILL,
    REVERSE,
    SAMPLES_DIRECTORY,
    get_function_rows,
    get_kernel_metrics,
    read_sample,
)

TEXT = (SAMPLES_DIRECTORY.parent / "handwritten.ptx").read_bytes().replace(b"\r\n", b"\n")


def extract_text(start, end):
    offset = TEXT.index(start)
    return TEXT[offset : TEXT.index(end, offset) + len(end)]


FUNCTIONS = {
    "doubled": extract_text(b".func (.reg", b"ret;\n}"),
    "first": extract_text(b".visible .entry first", b"ret;\n}"),
    "second": extract_text(b".visible .entry second", b"}"),
}


def test_functions_are_split_despite_comments_and_nested_braces():
    function_rows = get_function_rows(TEXT)
    assert {name: (row.ptx_bytes, row.ptx_lines) for name, row in function_rows.items()} == {
        name: (len(text), len(text.splitlines())) for name, text in FUNCTIONS.items()
    }
    assert [name for name, row in function_rows.items() if row.device_function] == ["doubled"]
    assert set(get_function_rows(TEXT, "symbol,arch")) == {
        (name, "compute_80") for name in FUNCTIONS
    }


def test_ptx_has_no_instructions_or_resources():
    row = get_function_rows(TEXT)["first"]
    assert {row.instructions, row.registers, row.stack_bytes, row.fingerprint} == {None}


def test_crlf_changes_byte_count_but_not_line_count():
    function_rows = get_function_rows(TEXT.replace(b"\n", b"\r\n"))
    assert {name: (row.ptx_bytes, row.ptx_lines) for name, row in function_rows.items()} == {
        name: (len(text) + text.count(b"\n"), len(text.splitlines()))
        for name, text in FUNCTIONS.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + TEXT,
        TEXT + b"\0",  # as NVRTC returns it
        TEXT.rstrip(),
        TEXT + b"// caf\xe9 {",
        TEXT + b'.file 1 "a{b.cu"',
    ],
    ids=["BOM", "NUL", "no last newline", "Latin-1 comment", "brace in a path"],
)
def test_encoding_variations_do_not_change_kernels(text):
    assert get_kernel_metrics(text) == get_kernel_metrics(TEXT)


def test_linkage_on_separate_line_is_recognized():
    snapshot = cubinsize.measure(TEXT.replace(b".visible .entry", b".visible\n.entry"))
    assert not snapshot.rows.is_internal[snapshot.rows.is_kernel].any()


@pytest.mark.parametrize(
    ("name", "debug"),
    [("small.ptx", "none"), ("lineinfo.ptx", "line-info"), ("debug.ptx", "device-debug")],
)
def test_debug_directives_are_not_attributed_to_kernels(name, debug):
    snapshot = cubinsize.measure(SAMPLES_DIRECTORY / name)
    by_category = {
        row.category: row.bytes for row in cubinsize.report(snapshot, by="category").rows
    }
    lines = read_sample(name).splitlines(keepends=True)
    directive_bytes = sum(
        len(line.lstrip()) for line in lines if line.lstrip().startswith(b".loc\t")
    )
    assert snapshot.images[0].debug == debug
    assert set(get_function_rows(SAMPLES_DIRECTORY / name)) == {FILL, REVERSE}
    assert by_category.get("debug", 0) >= directive_bytes
    assert ("debug" in by_category) == (directive_bytes > 0) == (debug != "none")
