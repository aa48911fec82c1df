"""Grouping, filtering and the output formats of `report`."""

import csv
import io
import re
from dataclasses import replace

import cmarkgfm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import cubinsize
from cubinsize.constants import GROUP_KEYS
from cubinsize.output.shorten import shorten_names
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library, get_snapshot


def test_overview_leads_with_summary_and_fits_40_by_100(cli):
    code, out, err = cli("report", get_library("ptx"))
    lines = out.splitlines()
    assert (code, err) == (0, "")
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert "18 kernels" in lines[0]
    assert "2,000,000" in out
    assert re.search(r"attention_kernel +12 ", out)
    assert out.index("compute_90 (PTX)") < out.index("host code") < out.index("Template")


@pytest.mark.parametrize("variant", ["base", "debug", "rdc", "ptx", "lineinfo"])
def test_composition_sums_to_file_size(variant):
    report = cubinsize.report(get_snapshot(variant))
    assert (
        sum(part.stored_bytes for part in report.composition) == get_library(variant).stat().st_size
    )
    assert sum(part.bytes or 0 for part in report.composition) == report.totals.bytes


@given(
    st.sampled_from(["base", "debug", "rdc", "ptx"]),
    st.lists(st.sampled_from(GROUP_KEYS), min_size=1, max_size=3, unique=True),
    st.integers(0, 5),
)
def test_truncated_table_sums_to_totals(variant, by, top):
    report = cubinsize.report(get_snapshot(variant), by=by, top=top)
    table, totals = report.main_table, report.totals
    parts = [row for row in (*table.rows, table.remainder, table.unattributed) if row]
    assert (
        sum(row.stored_bytes for row in parts) + totals.host_bytes
        == get_library(variant).stat().st_size
    )
    assert sum(row.bytes for row in parts) == totals.bytes
    assert sum(row.instructions or 0 for row in parts) == totals.instructions
    assert sum(row.copies for row in parts) == totals.copies


def test_truncated_table_ends_with_remainder_and_total(cli):
    out = cli("report", get_library(), "--by", "kernel", "--top", 3).stdout
    lines = out.split("\n\n")[1].splitlines()
    assert [line.split("  ")[0] for line in (lines[-4], lines[-1])] == ["(15 more)", "Total"]


def test_filters_do_not_change_totals(cli):
    data = cli(
        "report",
        get_library(),
        "--match",
        "<float,*true",
        "--match",
        "clear",
        "--arch",
        "sm_90",
        "--format",
        "json",
    ).json
    assert data["format_version"] == 1
    assert data["totals"]["kernels"] == 18
    assert (data["selected"]["kernels"], data["selected"]["copies"], len(data["rows"])) == (3, 3, 3)


def test_match_accepts_mangled_name():
    (row,) = cubinsize.report(get_snapshot(), match="_ZN4demo13smooth_kernelEPfi").rows
    assert (row.kernel, row.shared_bytes) == ("demo::smooth_kernel(float*, int)", 64 * 4)


def test_sort_puts_largest_value_first():
    assert (
        "smooth_kernel"
        in cubinsize.report(get_snapshot(), sort="shared_bytes", top=1).rows[0].kernel
    )


@pytest.mark.parametrize(
    ("variant", "by", "expected"),
    [
        ("compressed", "template", True),
        ("compressed", "file,arch", False),
        ("base", "template", False),
    ],
)
def test_stored_size_is_estimate_only_for_part_of_compressed_image(variant, by, expected):
    report = cubinsize.report(get_snapshot(variant), by=by)
    assert any(row.stored_is_estimate for row in report.rows) is expected
    assert ("~" in cubinsize.render(report)) is expected


def test_loaded_bytes_is_sum_of_code_constants_and_data():
    parts = cubinsize.report(get_snapshot("ptx"), by="arch,category").rows
    for row in cubinsize.report(get_snapshot("ptx"), by="arch").rows:
        sizes_by_category = {part.category: part.bytes for part in parts if part.arch == row.arch}
        assert row.loaded_bytes == sum(
            sizes_by_category.get(name, 0) for name in ("code", "constants", "data")
        )


def test_ptx_has_no_instruction_count():
    rows = cubinsize.report(get_snapshot("ptx"), arch="compute_90").rows
    assert {(row.instructions, row.registers) for row in rows} == {(None, None)}


def test_device_functions_are_flagged_and_not_counted_as_kernels():
    report = cubinsize.report(TESTDATA / "findings/librdc.so", by="kernel")
    assert "doubled(int)" in [row.kernel for row in report.rows if row.device_function]
    assert report.totals.kernels == 3
    assert "doubled(int) (device)" in cubinsize.render(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--match", "atention_kernel"], "did you mean 'demo::attention_kernel'"),
        (["--arch", "sm_70"], "the input has sm_80 and sm_90"),
        (["--by", "color"], "choose from kernel"),
        (["--top", "-1"], "negative"),
        (["--format", "xml"], "invalid choice"),
    ],
)
def test_invalid_option_reports_one_error_line(cli, options, message):
    code, out, err = cli("report", get_library(), *options)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_csv_and_json_agree(cli):
    arguments = "report", get_library("ptx"), "--by", "kernel,arch", "--format"
    records = list(csv.DictReader(io.StringIO(cli(*arguments, "csv").stdout)))
    rows = cli(*arguments, "json").json["rows"]
    for row in rows:
        row["marks"] = " ".join(map(":".join, row["marks"].items()))
    assert records == [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]


INJECTION_PAYLOAD = "=1+1;=2 \x1b[31m\x9b\u202e|`<b>x</b>`` @octocat #1 *a* [l](http://x.test)\n# h"


def make_untrusted_results():
    def add_injection_payload(snapshot):
        return replace(
            snapshot,
            names=[INJECTION_PAYLOAD + name for name in snapshot.names],
            templates=[INJECTION_PAYLOAD + name for name in snapshot.templates],
            files=[
                structs.replace(file, name=INJECTION_PAYLOAD.replace("/", ""))
                for file in snapshot.files
            ],
            images=[
                structs.replace(image, identifier=f"{INJECTION_PAYLOAD}.cu".replace("/", ""))
                for image in snapshot.images
            ],
        )

    old, new = (
        add_injection_payload(get_snapshot()),
        add_injection_payload(get_snapshot("head-dim")),
    )
    yield cubinsize.report(add_injection_payload(get_snapshot("debug")))
    yield cubinsize.report(new, by="kernel,source,file")
    yield cubinsize.diff(old, new)


@pytest.mark.parametrize("result", list(make_untrusted_results()))
@pytest.mark.parametrize("width", [100, None])
def test_untrusted_names_are_escaped_in_every_format(result, width):
    for format in ("table", "markdown", "json", "csv"):
        assert cubinsize.render(result, format, width=width).replace("\n", "").isprintable()
    for record in csv.reader(io.StringIO(cubinsize.render(result, "csv"))):
        assert not any(part.startswith("=") for cell in record for part in cell.split(";"))
    page = cmarkgfm.github_flavored_markdown_to_html(
        cubinsize.render(result, "markdown", width=width)
    )
    assert "=1+1" in page
    assert not re.search("octocat|=1|<a|<em|<h1|omitted", re.sub("<code>.*?</code>", "", page))


arguments = st.lists(
    st.sampled_from(["float", "ns::Tile<64, 128>", "ns::Tile<64, 256>", "true", "x" * 70]),
    max_size=9,
)


@given(st.lists(arguments, max_size=12), st.integers(24, 80))
def test_shortened_names_fit_width_and_stay_distinct(argument_lists, width):
    names = [
        f"lib::detail::kernel<{', '.join(template_arguments)}>(float*, int)"
        for template_arguments in argument_lists
    ]
    short_names = shorten_names(names, width)
    assert all(len(name) <= width and "kernel" in name for name in short_names)
    assert len(set(short_names)) == len(set(names))


def test_shorten_keeps_differing_argument():
    names = [f"a::gemm<{'a::Same, ' * 20}{size}, {'a::Same, ' * 20}0>(int)" for size in (64, 128)]
    assert ["64" in name for name in shorten_names(names, 40)] == [True, False]


def test_long_file_name_does_not_widen_table(tmp_path):
    directory = tmp_path / ("long-" * 30)
    directory.mkdir()
    for variant in ("base", "unroll"):
        (directory / f"lib{variant}.so").write_bytes(get_library(variant).read_bytes())
    out = cubinsize.render(cubinsize.check(cubinsize.measure(directory)))
    assert "libunroll.so" in out
    assert max(map(len, out.splitlines())) <= 100


def test_kernel_rows_have_template_source_and_arguments():
    snapshot = make_snapshot(
        make_kernel("lib::k<float, 4>(float*)", 10, source="a.cu"),
        make_kernel("lib::k<float, 4>(float*)", 10, source="b.cu"),
        make_kernel("plain()", 500, source="b.cu"),
    )
    rows = [row for row in cubinsize.report(snapshot).rows if row.kernel]
    assert [(row.template, row.source, row.template_arguments) for row in rows] == [
        ("plain", "b.cu", []),
        ("lib::k", "a.cu, b.cu", ["float", "4"]),
    ]
