"""The HTML page as a file. test_html_browser.py tests its behavior."""

import os
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.conftest import get_library, get_snapshot


class ElementCollector(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.elements = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))


@pytest.mark.parametrize(
    "arguments", [("report", get_library()), ("diff", get_library(), get_library("element-type"))]
)
def test_output_is_independent_of_hash_seed_and_encoding(arguments):
    def render_in_subprocess(seed, encoding):
        environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONIOENCODING": encoding}
        command = [sys.executable, "-m", "cubinsize", *arguments, "--format", "html"]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    page = render_in_subprocess("1", "utf-8")
    assert page.startswith(b"<!doctype html>")
    assert page == render_in_subprocess("2", "cp1252")


def test_page_has_no_external_references(cli):
    elements = ElementCollector(cli("report", get_library(), "--format", "html").stdout).elements
    assert not [tag for tag, attributes in elements if {"src", "href"} & set(attributes)]
    (policy,) = [attributes["content"] for _, attributes in elements if "http-equiv" in attributes]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_other_results_have_no_html_format():
    explanation = cubinsize.explain(get_snapshot(), match="attention_kernel")
    with pytest.raises(cubinsize.UsageError, match="only report, diff and history"):
        cubinsize.render(explanation, "html")


def test_page_lists_file_components():
    page = cubinsize.render(
        cubinsize.report(make_snapshot(make_kernel("k()", 100), host_bytes=300)), "html"
    )
    table = page.partition("<h2>Size by component</h2>")[2].partition("</section>")[0]
    assert "<td>sm_80</td><td>1.7 kB</td><td>85.0%</td>" in table


def test_page_is_independent_of_worker_count():
    filler = ("x" * 5_000 + ", ") * 60  # so that every two templates form a batch
    names = [f"k{t}<SumOp{n}, {filler}{n}>(SumOp{n})" for t in range(4) for n in range(2)]
    snapshot = make_snapshot(*map(make_kernel, names))
    serial, parallel = (cubinsize.report(snapshot, workers=count) for count in (1, 2))
    assert cubinsize.render(serial, "html") == cubinsize.render(parallel, "html")
