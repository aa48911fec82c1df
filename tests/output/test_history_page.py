"""The page of a history in a browser."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import cubinsize
from tests.builder import HOST_BYTES, make_kernel, make_snapshot
from tests.commands.test_history import SERIES
from tests.output import browser

get_tab, open_page = browser.get_tab, browser.open_page

MARKUP = '"><img src=x onerror=alert(1)></title></script>$body{}'


def test_click_or_key_selects_step_and_reload_retains_it(open_page):
    tab = open_page(cubinsize.history(SERIES))
    step = tab.locator(".step:visible")
    expect(step.locator(".cause").first).to_contain_text("jumps")  # the largest
    tab.click("rect[data-build='2']")
    expect(step.locator("h2")).to_contain_text("from b1 to b2")
    expect(step.locator(".cause")).to_contain_text("creeps")
    tab.keyboard.press("ArrowRight")
    tab.get_by_role("button", name="Template").click()
    tab.reload()
    expect(step.locator("h2")).to_contain_text("from b2 to b3")
    expect(tab.locator(".legend:visible")).to_contain_text("stays")
    expect(tab.locator("g:visible")).to_have_count(1)


def test_stacks_and_size_limit_are_to_scale(open_page):
    largest = SERIES[-1].file_bytes
    tab = open_page(cubinsize.history(SERIES, cap=2 * largest))

    def get_vertical_extent(selector):
        return tab.eval_on_selector(
            selector, "(e) => { const b = e.getBBox(); return [b.y, b.height]; }"
        )

    top, height = get_vertical_extent("g[data-by=archs]")
    assert top + height - get_vertical_extent("path.cap")[0] == pytest.approx(2 * height, abs=0.5)
    device_code = height * (largest - HOST_BYTES) / largest
    assert get_vertical_extent("g[data-by=archs] .hue-0")[1] == pytest.approx(device_code, abs=0.2)


def test_names_and_labels_are_escaped(open_page):
    series = [
        replace(make_snapshot(make_kernel(f"{MARKUP}()", size)), label=f"{MARKUP}{size}")
        for size in (100, 200, 300, 400)
    ]
    tab = open_page(cubinsize.history(series))
    expect(tab.locator("img")).to_have_count(0)
    expect(tab.locator("h1")).to_contain_text(MARKUP)
