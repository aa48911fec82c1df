"""Attribution of kernels to translation units, including static kernels of one name."""

from collections import Counter

import pytest

import cubinsize
from tests.conftest import TESTDATA

NAMES_DIRECTORY = TESTDATA / "names"
STATIC_KERNEL_SOURCES = {"alpha.cu", "util.cu", "util.cu#2"}


def get_sources(file, kernel):
    rows = cubinsize.report(
        cubinsize.measure(NAMES_DIRECTORY / file), by="source", match=kernel
    ).rows
    return {row.source for row in rows}


@pytest.mark.parametrize("file", ["libsources.so", "libstripped.so", "librdc.so"])
def test_static_kernels_with_equal_names_are_distinct(file):
    rows = cubinsize.report(cubinsize.measure(NAMES_DIRECTORY / file)).rows
    counts = Counter(row.kernel for row in rows)
    assert counts["same(int*)"] == counts["(anonymous namespace)::hidden(int*)"] == 3
    assert counts["fill<int>(int*, int)"] == 1
    assert {row.defined_in for row in rows if row.kernel == "same(int*)"} == STATIC_KERNEL_SOURCES
    assert get_sources(file, "same") == STATIC_KERNEL_SOURCES


def test_header_template_has_one_instance_per_unit_unless_device_linked():
    for file, copies in (("libsources.so", 3), ("librdc.so", 1)):
        (row,) = cubinsize.report(cubinsize.measure(NAMES_DIRECTORY / file), match="fill").rows
        assert (row.kernels, row.copies) == (1, copies)


def test_source_name_comes_from_file_symbol_without_unit_id():
    assert get_sources("libsources.so", "plain") == {"my-plain.cu"}


def test_source_name_comes_from_archive_member_without_symbols():
    assert get_sources("libsources.a", "plain") == {"no-symbols.cu"}
    assert get_sources("libsources.a", "same") == {"util.cu", "util.cu#2"}


def test_source_label_is_placeholder_when_binary_records_no_name():
    assert get_sources("libstripped.so", "plain") == {"(unknown: fatbin 4 of libstripped.so)"}


def test_report_table_shows_source_of_kernels_with_equal_names(cli):
    out = cli(
        "report", NAMES_DIRECTORY / "libsources.so", "--by", "kernel", "--match", "same"
    ).stdout
    assert all(f"same(int*) in {source} " in out for source in STATIC_KERNEL_SOURCES)
