"""Fixtures and helpers for pages in headless Chromium, or with PAGE_BROWSER=firefox in that."""

import os
import shutil
from collections import Counter

import pytest
from playwright.sync_api import sync_playwright

import cubinsize

EXECUTABLES = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
IS_FIREFOX = os.environ.get("PAGE_BROWSER") == "firefox"

READ_TABLE = """(metrics) => [...document.querySelectorAll("tr:has(> td.name)")].map((row) => [
  row.querySelector("button").title,
  ...metrics.map((name) => JSON.parse(row.querySelector(`.${name} data`)?.value || null)),
])"""

# A canvas converts any color to numbers. The formula is from WCAG 2.
MIN_CONTRAST = """(selector) => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((each) => each / 255)
      .map((each) => (each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const contrasts = [...document.querySelectorAll(selector)].map((text) => {
    const { color, opacity } = getComputedStyle(text);
    const { backgroundColor } = getComputedStyle(text.closest(".tile"));
    const ratio = luminance(color) / luminance(backgroundColor);
    return opacity * Math.max(ratio, 1 / ratio);
  });
  return contrasts.length ? Math.min(...contrasts) : 0;
}"""


def skip_or_fail_in_ci(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def get_tab():
    """Return a function that gives the tab for a color scheme, opening it on first use."""
    name = "firefox" if IS_FIREFOX else "chromium"
    path = next(filter(None, map(shutil.which, EXECUTABLES[name])), None)
    if path is None:
        skip_or_fail_in_ci(f"the tests of the HTML page need {name} on PATH")
    tabs = {}

    def get_cached_tab(scheme):
        if scheme not in tabs:
            tabs[scheme] = _open_tab(playwright, path, scheme)
            tabs[scheme].set_default_timeout(15_000)
        return tabs[scheme]

    with sync_playwright() as playwright:
        yield get_cached_tab


def _open_tab(playwright, path, scheme):
    if IS_FIREFOX:  # an unpatched build, driven by WebDriver BiDi
        preferences = {"layout.css.prefers-color-scheme.content-override": int(scheme == "light")}
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=preferences
        )
        return browser.new_page()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as root, it refuses its sandbox
    browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=not is_root)
    return browser.new_page(color_scheme=scheme)


@pytest.fixture
def open_page(get_tab, tmp_path):
    """Open a result's page. Any console message, script error or request then fails the test."""
    errors, page_urls, watched = [], [], set()
    listeners = {
        "console": lambda message: errors.append(message.text),
        "pageerror": lambda error: errors.append(error.render_stack),
        "request": lambda request: (
            request.url.partition("#")[0] in page_urls or errors.append(request.url)
        ),
    }

    def open_result(result, fragment="", *, width=1440, scheme="light"):
        tab = get_tab(scheme)
        for event, listener in listeners.items() if tab not in watched else ():
            tab.on(event, listener)
        watched.add(tab)
        path = tmp_path / f"{len(page_urls)}.html"
        path.write_text(cubinsize.render(result, "html"))
        page_urls.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri() + fragment)
        tab.wait_for_selector("#crumbs button, .step:visible")  # of the map, or of a history
        return tab

    yield open_result
    for tab in watched:
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
    assert errors == []


def read_table(page, metrics=()):
    """Return each row's full name and `metrics`, after expanding the table."""
    while page.is_visible("#more"):
        page.click("#more")
    return [*map(tuple, page.evaluate(READ_TABLE, list(metrics)))]


def read_list(page, list_name, metrics):
    page.click(f"#lists-{list_name}")
    return Counter(read_table(page, metrics))


def read_names(page):
    return [name for (name,) in read_table(page)]


def find_row(page, name):
    return page.locator(f"#table td.name button[title='{name}']")


def find_tile(page, name):
    return page.locator(f"#map p:has(> b:text-is('{name}'))").first


def read_breadcrumbs(page):
    return page.locator("#crumbs .link").all_inner_texts()


def is_focus_in_view(page):
    return page.evaluate("""() => {
      const { top, bottom } = document.activeElement.getBoundingClientRect();
      return document.activeElement !== document.body && top >= 0 && bottom <= innerHeight;
    }""")
