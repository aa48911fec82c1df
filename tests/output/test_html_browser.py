"""The page in a browser.

Expected values come from the JSON output or from how the input was built.
"""

import os
import re
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs
from playwright.sync_api import expect

import cubinsize
from cubinsize import as_dict, diff, report
from cubinsize.text import format_percentage, format_size
from tests.builder import INSTRUCTION_BYTES, make_kernel, make_snapshot, make_static_kernel
from tests.conftest import ROOT, TESTDATA, get_library, get_snapshot
from tests.output import browser
from tests.output.browser import (
    find_row,
    find_tile,
    is_focus_in_view,
    read_breadcrumbs,
    read_list,
    read_names,
    read_table,
)
from tests.samples import make_zip

get_tab, open_page = browser.get_tab, browser.open_page

SIZES = ("bytes", "instructions")
METRICS = ("stored_bytes", *SIZES, "max_instructions", "registers")
NO_KERNEL, HOST, OTHER_FILES = "(not in any kernel)", "(host code and data)", "(other files)"
THRUST = [TESTDATA / "names" / f"thrust-{archs}.fatbin" for archs in ("90", "80-90")]

TWO_LIBRARIES = make_snapshot(
    make_kernel("scale<1>()", file="liba.so", source="alpha.cu", registers=62),
    make_kernel("scale<2>()", file="liba.so", source="alpha.cu"),
    make_kernel("scale<1>()", 300, file="libb.so", source="beta.cu", arch="sm_90", registers=90),
    make_kernel("other::scale_all()", file="libb.so", source="beta.cu", arch="sm_100"),
)


def count_json_rows(result, key, metrics=METRICS):
    """Count the JSON rows that have `key`. The page puts the others into separate groups."""
    keyed_rows = [row for row in as_dict(result)["rows"] if row[key]]
    return Counter((row[key], *(row[metric] for metric in metrics)) for row in keyed_rows)


def count_json_deltas(result, key):
    return Counter(
        (row[key], *((row[name]["new"] or 0) - (row[name]["old"] or 0) for name in SIZES))
        for row in as_dict(result)["rows"]
        if row[key]
    )


def drop_placeholder_rows(rows):
    return Counter(row for row in rows.elements() if not re.fullmatch(r"\([a-z ]+\)", row[0]))


def write_wheel(directory, name, members):
    (directory / name).write_bytes(make_zip(members))
    return directory / name


def read_arch_rows(page):
    return [line.split("\t") for line in page.locator("#kernel tr").all_inner_texts()]


# Metrics


def test_zoom_search_and_metric_switch(open_page):
    page, totals = open_page(report(get_snapshot())), report(get_snapshot()).totals
    expect(page.locator("#status")).to_have_text(
        f"{format_size(get_library().stat().st_size)} on disk · "
        f"{format_size(totals.bytes)} uncompressed · "
        f"{totals.instructions:,} instructions · 18 kernels"
    )

    find_tile(page, "attention_kernel").click()
    assert read_breadcrumbs(page) == ["Everything", "demo", "attention_kernel"]
    attention = report(get_snapshot(), match="attention_kernel")
    assert read_list(page, "contents", METRICS) == count_json_rows(attention, "kernel")

    map_box = page.locator("#map").bounding_box()
    for metric, format_value in (("bytes", format_size), ("instructions", "{:,}".format)):
        page.click(f"#metrics-{metric}")
        amounts = sorted((getattr(row, metric) for row in attention.rows), reverse=True)
        assert page.locator(".tile span").all_inner_texts() == [*map(format_value, amounts)]
        boxes = [element.bounding_box() for element in page.locator(".tile").all()]
        areas = [
            box["width"] * box["height"] / (map_box["width"] * map_box["height"]) for box in boxes
        ]
        assert areas == pytest.approx([amount / sum(amounts) for amount in amounts], rel=0.04)

    page.fill("#search", "<__half*true")
    matching = report(get_snapshot(), match="<__half*true")
    assert read_list(page, "kernels", METRICS) == count_json_rows(matching, "kernel")
    expect(page.locator(".tile")).to_have_count(2)

    page.fill("#search", "no such kernel")
    expect(page.locator("#map")).to_contain_text("Nothing matches")
    page.fill("#search", "")
    page.click("#crumb-0")
    assert read_breadcrumbs(page) == ["Everything"]
    page.go_back()
    expect(page.locator("#crumbs [aria-current]")).to_have_text("attention_kernel")


@pytest.mark.parametrize("key", ["template", "arch", "source", "file", "category"])
def test_by_option_selects_view_that_matches_json(open_page, key):
    snapshot = cubinsize.measure([get_library("ptx"), TESTDATA / "names" / "libsources.so"])
    metrics = (*SIZES, "kernels", "max_instructions", "registers")
    page = open_page(report(snapshot, by=key))
    expect(page.locator(f"#views-{key}")).to_have_attribute("aria-pressed", "true")
    assert drop_placeholder_rows(Counter(read_table(page, metrics))) == count_json_rows(
        report(snapshot, by=key), key, metrics
    )
    page.fill("#search", "l*(")
    matching = report(snapshot, by=key, match="l*(")
    assert read_list(page, "contents", metrics) == count_json_rows(matching, key, metrics)
    expect(page.locator("#status")).to_contain_text(f" {matching.selected.kernels} kernels")


def test_operation_view_unwraps_wrapper_kernels(open_page):
    result = report(get_snapshot(), by="operation", match="_kernel")
    assert read_list(open_page(result), "contents", METRICS) == count_json_rows(result, "operation")


@pytest.mark.parametrize("variant", ["debug", "rdc"])
def test_filters_apply_to_the_page(open_page, variant):
    result = report(get_snapshot(variant), arch="sm_90", match="float", sort="instructions")
    page = open_page(result)
    expect(page.locator("#metrics [aria-pressed=true]")).to_have_text("Instructions")
    assert read_list(page, "kernels", METRICS) == count_json_rows(result, "kernel")


def test_map_of_a_wheel_covers_all_the_bytes(open_page, tmp_path):
    members = {
        "demo/libattention.so": get_library().read_bytes(),
        "demo/api.py": b"import os\n" * 999,
    }
    path = write_wheel(tmp_path, "demo.whl", members)
    compressed_sizes = {
        info.filename: info.compress_size for info in zipfile.ZipFile(path).infolist()
    }
    page = open_page(report(path, by="file"))
    expect(page.locator("#metrics [aria-pressed=true]")).to_have_text("Package")
    sizes = dict(read_table(page, ["package_bytes"]))
    assert sizes["demo/libattention.so"] == compressed_sizes["demo/libattention.so"]
    assert sum(sizes.values()) == path.stat().st_size
    expect(page.locator("#table")).not_to_contain_text("~")

    find_row(page, OTHER_FILES).click()
    find_row(page, "Python files").click()
    assert read_table(page, ["package_bytes"]) == [("demo/api.py", compressed_sizes["demo/api.py"])]

    page.click("#crumb-0")
    page.click("#metrics-stored_bytes")
    find_row(page, "demo/libattention.so").click()
    sizes = dict(read_table(page, ["stored_bytes"]))
    assert sum(sizes.values()) == get_library().stat().st_size
    assert sizes[HOST] == report(get_snapshot()).totals.host_bytes


def test_snapshot_without_components_has_host_bytes(open_page):
    page = open_page(report(make_snapshot(make_kernel("k()"), host_bytes=777), by="template"))
    assert (HOST, 777) in read_table(page, ["stored_bytes"])


@pytest.mark.parametrize(("key", "is_estimate"), [("arch", False), ("template", True)])
def test_only_share_of_compressed_image_is_estimate(open_page, key, is_estimate):
    page = open_page(report(get_snapshot("compressed"), by=key))
    cells = page.locator("#table tr:not(:has([title^='('])) td.stored_bytes").all_inner_texts()
    assert {cell.startswith("~") for cell in cells} == {is_estimate}


def test_unknown_and_lower_bound_are_marked(open_page):
    page = open_page(
        report(
            make_snapshot(make_kernel("a()", registers=-2), make_kernel("b()", awaits_callees=True))
        )
    )
    assert sorted(page.locator("td.registers").all_inner_texts()) == ["–", "≥32"]


def test_table_sorts_in_both_directions(open_page):
    page = open_page(report(get_snapshot()))
    counts = [row.registers for row in report(get_snapshot()).rows if row.kernel]
    for is_descending in (True, False):
        page.click("#sort-registers")
        visible = [count for _, count in read_table(page, ["registers"])]
        assert visible == sorted(counts, reverse=is_descending)


def test_javascript_formats_numbers_like_python(get_tab):
    source = (ROOT / "cubinsize" / "output" / "html" / "format.js").read_text()
    sizes = [0, 999, 1000, 1150, 1250, 1750, 999_949, 999_951, 2_250_000, 5_364_000_000, 10**12]
    sizes += [7**power for power in range(16)]
    parts = [0, 1, 4, 5, 25, 125, 3333, 9994, 9995, 10_000]
    get_tab("light").goto("about:blank")
    texts = get_tab("light").evaluate(
        f"([sizes, parts]) => {{ {source}\n"
        "return [sizes.map(formatSize), parts.map((n) => formatPercentage(n, 10000))]; }",
        [sizes, parts],
    )
    assert texts == [
        [*map(format_size, sizes)],
        [format_percentage(part, 10_000) for part in parts],
    ]


# Drilling down


def test_selection_persists_across_views(open_page):
    page = open_page(report(TWO_LIBRARIES))
    page.click("#views-file")
    find_row(page, "libb.so").click()
    page.click("#views-arch")
    assert set(read_names(page)) == {"sm_90", "sm_100", HOST}
    find_row(page, "sm_90").click()
    page.click("#views-source")
    assert (read_breadcrumbs(page), read_names(page)) == (
        ["Everything", "libb.so", "sm_90"],
        ["beta.cu"],
    )
    page.click("#views-file")
    assert set(read_names(page)) == {"liba.so", "libb.so"}


def test_kernel_panel_has_metrics_per_library(open_page):
    page = open_page(report(TWO_LIBRARIES, by="file"))
    find_row(page, "liba.so").click()
    page.click("#lists-kernels")
    find_row(page, "scale<1>()").click()
    expect(page.locator("#kernel h3")).to_have_text(["In liba.so"])
    assert [(cells[0], cells[-1]) for cells in read_arch_rows(page)] == [
        ("Arch", "Registers"),
        ("sm_80", "62"),
    ]

    page.click("#crumb-0")
    find_row(page, "scale<1>()").click()
    expect(page.locator("#kernel h3")).to_have_text(["In liba.so", "In libb.so"])
    assert [cells[-1] for cells in read_arch_rows(page)] == ["Registers", "62", "Registers", "90"]


def test_kernel_tile_shows_every_architecture(open_page):
    page = open_page(report(get_snapshot(), sort="bytes"))
    find_tile(page, "smooth_kernel").click()
    head, *lines = read_arch_rows(page)
    titles = "Arch", "Uncompressed", "Instructions", "Registers", "Shared"
    assert {tuple(line[head.index(title)] for title in titles) for line in lines} == {
        (row.arch, format_size(row.bytes), str(row.instructions), str(row.registers), "256")
        for row in report(get_snapshot(), match="smooth", by="arch").rows
    }


@pytest.mark.skipif(browser.IS_FIREFOX, reason="its driver sends two single clicks")
def test_double_click_zooms_once(open_page):
    page = open_page(report(get_snapshot(), sort="bytes"))
    find_tile(page, "demo").dblclick()
    assert read_breadcrumbs(page) == ["Everything", "demo"]


def test_overflow_tile_zooms_to_small_tiles(open_page):
    small = {f"small{index}": make_kernel(f"small{index}()", 1) for index in range(40)}
    result = report(
        make_snapshot(make_kernel("large()", 90_000), *small.values()), by="template", sort="bytes"
    )
    page = open_page(result)
    expect(page.locator("#tile-rest")).to_have_attribute("aria-label", "41 smaller")
    page.locator("#tile-rest").press("Enter")
    assert read_breadcrumbs(page) == ["Everything", "41 smaller"]
    assert set(read_names(page)) == {*small, NO_KERNEL}
    page.keyboard.press("Escape")
    assert "large" in read_names(page)


def test_template_panel_shows_uncompressed_argument_costs_and_stored_size(open_page):
    snapshot = cubinsize.measure(get_library("compressed"), source_roots=TESTDATA / "attention")
    page = open_page(report(snapshot, sort="bytes"))
    find_tile(page, "attention_kernel").click()
    card, selected = page.locator("#template"), report(snapshot, match="attention_kernel").selected
    expect(card).to_contain_text("Instantiations: 3 types")
    expect(card).to_contain_text(f"It takes ~{format_size(selected.stored_bytes)} on disk")
    expect(card.locator("h3 span")).to_have_text(
        [re.compile(r"saves at most .*B uncompressed")] * 3
    )
    for value in ("32", "64"):
        cost = report(snapshot, match=f"attention_kernel<*, {value},").selected
        expect(card.locator(f"tr:has(code:text-is('{value}'))")).to_contain_text(
            format_size(cost.bytes)
        )

    card.get_by_role("button", name="HeadDim").click()
    card.locator("tr:has(code:text-is('64'))").hover()
    highlighted = page.locator(".tile:not(.faded) b").all_inner_texts()
    assert len(highlighted) == 6
    assert all(", 64, " in name for name in highlighted)


# Findings and GPUs


def make_duplicate_names(**columns):
    """Return a snapshot with two names in three sources. `twin` has different code in c.cu."""
    return make_snapshot(
        *(make_static_kernel("twin()", source=f"{name}.cu", **columns) for name in "ab"),
        make_static_kernel("twin()", 200, source="c.cu"),
        *(make_kernel("shared()", 50, source=f"{name}.cu", **columns) for name in "ab"),
        make_kernel("plain()", 70),
    )


def show_finding(page, name):
    page.click(f"[data-id={name}] summary")
    page.click(f"[data-only={name}]")


def test_finding_filter_lists_the_kernels_with_the_column(open_page):
    page = open_page(report(make_duplicate_names(spills=7)))
    expect(page.locator("[data-id=duplicates] summary")).to_contain_text("2 kernels compiled")
    show_finding(page, "duplicates")
    assert read_table(page, ["copies"]) == [("twin()", 3), ("shared()", 2)]
    expect(page.locator("#status")).to_contain_text("· 2 kernels")

    expect(page.locator("[data-id=spills] summary")).to_contain_text("3 functions")
    show_finding(page, "spills")
    assert sorted(read_table(page, ["spills"])) == [("shared()", 7), ("twin()", 7), ("twin()", 7)]
    assert {"a.cu", "b.cu"} <= set(page.locator("#table small").all_inner_texts())
    page.click("#crumbs .chip")
    assert len(read_table(page)) == 5


def test_reload_retains_view(open_page):
    spilling = [make_kernel(f"k<{index}>()", 200 - index, spills=index + 1) for index in range(40)]
    page = open_page(report(make_snapshot(*spilling, make_kernel("plain()"))))
    show_finding(page, "spills")
    page.click("#sort-spills")
    before = read_names(page)
    assert before == [f"k<{index}>()" for index in range(40)]
    find_row(page, "k<30>()").click()
    page.reload()
    expect(page.locator("#table #kernel pre")).to_have_text("k<30>()")
    expect(page.locator("[data-id=spills]")).to_have_attribute("open", "")
    expect(page.locator("#more")).to_be_hidden()
    assert read_names(page) == before


def test_unreachable_kernels_are_marked_or_reported_as_unchecked(open_page):
    path = TESTDATA / "launches" / "sizes.so"
    expect(open_page(report(path)).locator("aside")).to_contain_text(
        re.compile("unreachable.*--findings")
    )
    page = open_page(report(path, findings_in_full=True))
    unreachable = {
        f"copy<{element_type}, 8>({element_type}*, {element_type} const*)"
        for element_type in ("int", "float")
    }
    marked = page.locator("#table button:has(.tag.unreachable)")
    assert {button.get_attribute("title") for button in marked.all()} == unreachable
    show_finding(page, "unreachable")
    assert set(read_names(page)) == unreachable


def test_gpu_filter_lists_missing_kernels(open_page):
    page = open_page(
        report(
            make_snapshot(make_kernel("old()"), make_kernel("new()", arch="sm_90", source="new.cu"))
        )
    )
    expect(page.locator("aside tr:has([data-only=missing-sm_80])")).to_contain_text("partial")
    page.click("[data-only=missing-sm_80]")
    assert read_names(page) == ["new()"]
    find_row(page, "new()").click()
    expect(page.locator("#kernel")).to_contain_text("no code on sm_80")


# Names and search


def assert_rows_distinct(page):
    cells = page.locator("#table td.name")
    texts = cells.all_inner_texts()
    assert len(set(texts)) == len(texts)
    is_clipped = (
        "(all) => all.some((e) => [e, ...e.children].some((e) => e.scrollWidth > e.clientWidth))"
    )
    assert not cells.evaluate_all(is_clipped)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return texts


def test_long_file_paths_are_distinguishable(open_page):
    paths = [f"demo/{'a_long_folder/' * 9}cuda{index}/lib/libkernels.so" for index in range(7)]
    page = open_page(
        report(make_snapshot(*(make_kernel("k()", file=path) for path in paths)), by="file"),
        width=1280,
    )
    assert sorted(assert_rows_distinct(page)) == paths
    labels = page.locator("#map > .tile > p b").all_inner_texts()
    assert sorted(labels) == [f"cuda{index}/lib/libkernels.so" for index in range(7)]


def test_long_kernel_names_retain_difference_and_architecture(open_page):
    filler = "thrust::cuda_cub::zip_iterator<cuda::std::tuple<thrust::device_ptr<float>, long>>, "
    kinds = [f"{space}::tag{index}" for index in range(12) for space in ("host", "device")]
    old = [make_kernel(f"cub::sweep<{filler * 6}{kind}, {filler * 3}int>(int)") for kind in kinds]
    new = [make_kernel(spec.name, arch="sm_90") for spec in old]
    page = open_page(diff(make_snapshot(*old), make_snapshot(*old, *new), by="arch"))
    page.click("#lists-kernels")
    texts = assert_rows_distinct(page)
    assert sorted(re.search(r"\w+::tag\d+", text)[0] for text in texts) == sorted(kinds)
    assert all(text.endswith("sm_90") and len(text) < 200 for text in texts)


def test_every_displayed_name_is_a_valid_search(open_page):
    page = open_page(report(THRUST[0]))
    texts = page.locator("#table td.name button").all_inner_texts()
    assert any("…" in text for text in texts)
    for text, name in zip(texts, read_names(page), strict=True):
        page.fill("#search", text)
        assert name in read_names(page)


def test_search_finds_sources_and_files(open_page):
    page = open_page(report(TWO_LIBRARIES))
    page.fill("#search", "alpha.cu")
    assert read_list(page, "kernels", ["instructions"]) == {
        ("scale<1>()", 100): 1,
        ("scale<2>()", 100): 1,
    }
    page.fill("#search", "LIBB")
    assert dict(read_table(page, ["instructions"])) == {
        "scale<1>()": 300,
        "other::scale_all()": 100,
    }
    page.fill("#search", "al")  # kernels come first
    assert len(read_names(page)) == 3
    page.click("#in-source")
    assert set(read_names(page)) == {"scale<1>()", "scale<2>()"}


def test_search_within_zoom_counts_matches_outside(open_page):
    page = open_page(report(TWO_LIBRARIES, by="template"))
    find_row(page, "scale").click()
    page.fill("#search", "scale")
    expect(page.locator("#elsewhere")).to_contain_text("1 match outside")
    page.click("#elsewhere")
    assert len(read_names(page)) == 3
    expect(page.locator("#elsewhere")).to_have_count(0)


@pytest.mark.parametrize("command", ["report", "diff"])
def test_names_are_escaped(open_page, command):
    markup = "</script></title><img src=x onerror=console.log(1)>$data\"'&amp;é"
    snapshot = get_snapshot("debug")

    def inject_markup(names):
        return [
            name.replace("smooth_kernel", markup + "\N{RIGHT-TO-LEFT OVERRIDE}") for name in names
        ]

    files = [structs.replace(snapshot.files[0], name="<img src=x>&amp;é.so")]
    names, templates = inject_markup(snapshot.names), inject_markup(snapshot.templates)
    new = replace(snapshot, names=names, templates=templates, files=files)
    page = open_page(report(new) if command == "report" else diff(get_snapshot(), new))
    expect(page.locator("h1")).to_have_text("<img src=x>&amp;é.so")
    page.fill("#search", "</script>")
    page.hover("#map .leaf")
    page.click("#table tbody button")
    expect(page.locator("#kernel pre").first).to_contain_text(markup + "\\u202e")
    assert page.locator("img").count() == 0


def test_invalid_fragment_falls_back_to_initial_view(open_page):
    fragment = "#view=constructor&metric=x&path=file:length,item:1,arch:99&only=__proto__"
    page = open_page(
        report(get_snapshot()), f"{fragment}&argument=%&item=x&after=-3&more=x&in=y&sort=z"
    )
    assert read_breadcrumbs(page) == ["Everything"]
    assert len(read_names(page)) == 18


# Diffs


def test_diff_shows_growth_and_shrinkage(open_page):
    old, new = get_snapshot("unroll"), get_snapshot("head-dim")
    page, by_kernel = open_page(diff(old, new)), diff(old, new, by="kernel")
    assert read_list(page, "kernels", SIZES) == count_json_deltas(by_kernel, "kernel")
    page.click("#metrics-bytes")
    expect(page.locator(".leaf.grew.wholly")).to_have_count(6)
    expect(page.locator("aside")).to_contain_text("6 new instantiations, all with argument 2 = 128")

    page.click(".leaf.shrank")
    (smooth,) = [change for change in by_kernel.kernels if change.status == "changed"]
    expect(page.locator("#kernel")).to_contain_text("{} → {}".format(*smooth.metrics["registers"]))
    expect(page.locator("#kernel")).to_contain_text(f"Its code changed, on {smooth.code.arch}: -")

    page.click("#crumb-0")
    page.click("#views-arch")
    assert drop_placeholder_rows(read_list(page, "contents", SIZES)) == count_json_deltas(
        diff(old, new, by="arch"), "arch"
    )
    page.fill("#search", "double")
    matching = diff(old, new, by="arch", match="double")
    assert read_list(page, "contents", SIZES) == count_json_deltas(matching, "arch")


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [("base", "unroll-renamed", "kernel"), ("arch", "ptx", "arch"), ("debug", "base", "category")],
)
def test_other_diffs_match_json(open_page, old, new, key):
    result = diff(get_snapshot(old), get_snapshot(new), by=key)
    visible = drop_placeholder_rows(Counter(read_table(open_page(result), SIZES)))
    # The page also lists a group whose changes cancel out.
    assert Counter(row for row in visible.elements() if any(row[1:])) == count_json_deltas(
        result, key
    )


@pytest.mark.parametrize(
    ("old", "new"), [("base", "debug"), ("compressed", "head-dim"), ("arch", "element-type")]
)
def test_cause_filter_sums_to_cause_bytes(open_page, tmp_path, old, new):
    wheels = [
        write_wheel(
            tmp_path, f"{name}.whl", {"libk.so": get_library(name).read_bytes(), f"{name}.py": b"x"}
        )
        for name in (old, new)
    ]
    result = diff(*wheels)
    page = open_page(result)

    def sum_metric(metric):
        return sum(amount for _, amount in read_list(page, "contents", [metric]).elements())

    assert sum_metric("package_bytes") == wheels[1].stat().st_size - wheels[0].stat().st_size
    for cause in result.causes:
        page.click(f"[data-only=cause-{cause.id}]")
        assert (sum_metric("package_bytes"), sum_metric("bytes")) == (
            cause.package_bytes,
            cause.bytes,
        )


def test_cause_filter_lists_the_kernels(open_page):
    page = open_page(diff(get_snapshot("unroll"), get_snapshot("head-dim")))
    page.click("[data-only=cause-new-kernels]")
    assert [", 128, " in name for name in read_names(page)] == [True] * 6
    page.click("[data-only=cause-changed-kernels]")
    assert ["smooth_kernel" in name for name in read_names(page)] == [True]


def test_bytes_outside_kernels_expand_to_categories(open_page):
    old, new = get_snapshot(), get_snapshot("lineinfo")
    page = open_page(diff(old, new))
    find_tile(page, NO_KERNEL).click()
    assert dict(read_table(page, ["bytes"])) == {
        group.keys["category"]: group.metrics["bytes"].delta
        for group in diff(old, new).groups(["kernel", "category"])
        if group.keys["kernel"] is None
    }
    assert read_names(page)[0] == "debug"


def test_added_architecture_marks_no_kernel_as_new(open_page):
    page = open_page(diff(get_snapshot(), get_snapshot("arch"), by="arch"))
    (added,) = {image.arch for image in get_snapshot("arch").images} - {
        e.arch for e in get_snapshot().images
    }
    expect(find_row(page, added).locator(".tag")).to_have_text("new")
    find_row(page, added).click()
    assert len(read_list(page, "kernels", [])) == 18
    expect(page.locator("#table .tag, .wholly.tile")).to_have_count(0)
    expect(page.locator("#status")).not_to_contain_text("kernel")


def test_small_changes_have_correct_labels(open_page):
    old, new = (
        make_snapshot(make_kernel("big()", 90_000), make_kernel("gone()")),
        make_snapshot(make_kernel("big()", 89_999)),
    )
    page = open_page(diff(old, new))
    expect(page.locator("#status")).to_contain_text(re.compile("· 1 kernel removed$"))
    assert page.locator("td.relative").all_inner_texts() == ["-100.0%", "<0.1%"]
    assert read_table(page, ["bytes"])[1] == ("big()", -INSTRUCTION_BYTES)


def test_metric_missing_from_baseline_is_not_a_change(open_page):
    page = open_page(
        diff(
            make_snapshot(make_kernel("k()", spills=-2)),
            make_snapshot(make_kernel("k()", 200, spills=5)),
        )
    )
    find_row(page, "k()").click()
    assert [cells[2:] for cells in read_arch_rows(page)] == [
        ["Uncompressed", "Instructions"],
        ["1.6 kB → 3.2 kB", "100 → 200"],
    ]


def test_diff_lists_added_and_removed_files(open_page, tmp_path):
    same = {"libk.so": get_library().read_bytes()}
    old = write_wheel(tmp_path, "old.whl", {**same, "notes.txt": b"a" * 50, "gone.txt": b"b"})
    added = {"libmore.so": (TESTDATA / "host" / "libscale.so").read_bytes(), "notes.txt": b"a" * 50}
    page = open_page(diff(old, write_wheel(tmp_path, "new.whl", same | added), by="file"))
    card = page.locator("section:has(> h2:text-is('Files'))")
    expect(card).to_have_text("Files1 file added:libmore.so1 file removed:gone.txt")
    expect(find_row(page, "libmore.so").locator(".tag")).to_have_text("new")


def test_empty_map_shows_a_message(open_page):
    expect(open_page(diff(get_snapshot(), get_snapshot())).locator("#map")).to_contain_text(
        "No change"
    )
    page = open_page(report(get_snapshot("ptx"), arch="compute_90", sort="instructions"))
    expect(page.locator("#map")).to_contain_text("No instruction counts")


# Accessibility


def test_page_is_navigable_by_keyboard(open_page):
    page = open_page(report(get_snapshot(), sort="bytes"))
    for key in ("/", "Tab", "Tab", "Enter", "ArrowRight"):  # search, crumb, demo, its second tile
        page.keyboard.press(key)
    expect(page.locator("#tooltip")).to_contain_text("for_each_kernel")
    page.keyboard.press("Enter")
    assert read_breadcrumbs(page) == ["Everything", "demo", "for_each_kernel"]
    page.keyboard.press("Escape")
    assert read_breadcrumbs(page) == ["Everything", "demo"]
    expect(page.locator(".tile > :focus")).to_have_count(1)


def test_narrow_diff_marks_new_kernels_and_keeps_focus_in_view(open_page):
    old = [make_kernel(f"k<{index % 7}, {index}>()", 10) for index in range(60)]
    new = [make_kernel(spec.name, 20) for spec in old] + [make_kernel("k<9, 9>()", 500)]
    page = open_page(diff(make_snapshot(*old), make_snapshot(*new)), width=400)
    expect(page.locator("#table button:has(.tag)")).to_have_text(["newk<9, 9>()"])
    expect(page.locator("#table .tag")).to_be_visible()
    page.focus("#more")
    page.keyboard.press("Enter")
    expect(page.locator("#table td.name button").nth(25)).to_be_focused()
    for key in ("Tab", "Enter", "Escape"):  # Enter adds the template's card above the table
        assert is_focus_in_view(page)
        page.keyboard.press(key)
    assert is_focus_in_view(page)

    page.click("#lists-contents")
    page.locator("#table td.name button").first.press("Enter")
    assert read_breadcrumbs(page) == ["All changes", "k"]
    assert is_focus_in_view(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_argument_values_are_visible_at_320_pixels(open_page):
    page = open_page(report(get_snapshot(), by="template"), width=320)
    find_row(page, "demo::attention_kernel").click()
    is_unclipped = "(all) => all.map((e) => e.offsetWidth <= e.closest('td').clientWidth)"
    assert page.locator("#template td code").evaluate_all(is_unclipped) == [True] * 7
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_on_tiles_has_enough_contrast(open_page, scheme):
    old = make_snapshot(*(make_kernel(f"k{index}()", 100 + index) for index in range(9)))
    new = make_snapshot(
        make_kernel("k0()", 300), make_kernel("k1()", 10), make_kernel("added()", 400)
    )
    for result, kinds in ((report(old), ".hue-7"), (diff(old, new), ".grew.wholly")):
        page = open_page(result, scheme=scheme)
        assert page.evaluate(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
        expect(page.locator(f".tile{kinds} b")).to_be_visible()
        assert page.evaluate(browser.MIN_CONTRAST, ".tile :is(b, span)") >= 4.5


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 400)])
def test_axe_finds_nothing_serious(open_page, scheme, width):
    if "AXE_CORE" not in os.environ:
        browser.skip_or_fail_in_ci("AXE_CORE must name axe.min.js, of the npm package axe-core")
    for result in (
        report(get_snapshot("debug")),
        diff(get_snapshot("unroll"), get_snapshot("head-dim")),
    ):
        page = open_page(result, "#open=device-debug&search=attention", scheme=scheme, width=width)
        page.click("#table td.name button")
        page.evaluate(Path(os.environ["AXE_CORE"]).read_text())
        violations = page.evaluate("axe.run({ preload: false })")["violations"]
        serious = [
            violation for violation in violations if violation["impact"] in ("serious", "critical")
        ]
        assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []


def test_unsupported_browser_shows_a_message(open_page, tmp_path):
    page = open_page(report(get_snapshot()))
    expect(page.locator("#too-old")).to_have_count(0)
    old = page.context.browser.new_page()
    old.add_init_script("delete window.DecompressionStream")
    old.goto(page.url)
    expect(old.locator("#too-old")).to_contain_text("a browser from 2024 or later")
    old.close()
