"""One self-contained page to explore a report or a diff. docs/html.md describes it."""

from string import Template

from cubinsize.commands.diff.command import Diff
from cubinsize.commands.report import Report
from cubinsize.errors import UsageError
from cubinsize.output.html.data import build_diff_data, build_report_data
from cubinsize.output.html.shell import read_asset, render_page
from cubinsize.output.html.text import render_diff_sections, render_report_sections

_SCRIPTS = ("groups", "selection", "names", "squarify", "treemap", "table", "panel", "main")
_ASSETS = ("page.css", *(f"{name}.js" for name in _SCRIPTS))


def render_treemap_page(result: object) -> str:
    if isinstance(result, Report):
        (header, notes), data = render_report_sections(result), build_report_data(result)
    elif isinstance(result, Diff):
        (header, notes), data = render_diff_sections(result), build_diff_data(result)
    else:
        raise UsageError("only report, diff and history have html output")
    return render_page(
        header, Template(read_asset("page.html")).substitute(notes=notes), _ASSETS, data
    )
