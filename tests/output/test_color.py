"""Colors and bars in a terminal."""

import re
import sys

import pytest

import cubinsize
from cubinsize.output.document import Column, Heading, Paragraph, Table
from cubinsize.output.terminal import render_terminal
from cubinsize.text import Name
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library
from tests.output.test_log_commands import LOG_COMMAND

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
RED, GREEN = "31", "32"
DIFF = ("diff", get_library(), get_library("head-dim"))


def list_colored_texts(document, color):
    text = render_terminal(document, 80, color=True)
    return re.findall(rf"\x1b\[(?:1;)?{color}m(.*?)\x1b\[0m", text)


@pytest.mark.parametrize(
    ("option", "variables", "is_terminal", "expected"),
    [
        ("auto", {}, False, False),
        ("auto", {}, True, True),
        ("auto", {"TERM": "dumb"}, True, False),
        ("auto", {"NO_COLOR": "1"}, True, False),
        ("auto", {"NO_COLOR": ""}, True, True),
        ("auto", {"FORCE_COLOR": "1"}, False, True),
        ("auto", {"FORCE_COLOR": "1", "NO_COLOR": "1"}, True, False),
        ("always", {"NO_COLOR": "1"}, False, True),
        ("never", {"FORCE_COLOR": "1"}, True, False),
    ],
)
def test_option_and_variables_select_color(
    cli, monkeypatch, option, variables, is_terminal, expected
):
    for name, value in ({"NO_COLOR": "", "FORCE_COLOR": "", "TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert ("\x1b" in cli(*DIFF, "--color", option).stdout) == expected


def test_other_formats_and_output_files_have_no_color(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("FORCE_COLOR", "1")
    cli(*DIFF, "-o", tmp_path / "diff.txt")
    assert "\x1b" not in (tmp_path / "diff.txt").read_text()
    for format in ("markdown", "json", "csv", "html"):
        assert "\x1b" not in cli(*DIFF, "--color", "always", "--format", format).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        DIFF,
        ("report", TESTDATA / "names" / "thrust-80-90.fatbin", "--by", "kernel"),
        ("explain", get_library(), "--match", "attention_kernel"),
        ("gpus", get_library()),
        ("history", get_library(), get_library("head-dim")),
        ("whatif", get_library("ptx")),
    ],
    ids=lambda arguments: arguments[0],
)
def test_color_changes_no_text(cli, arguments):
    colored, plain = (cli(*arguments, "--color", option).stdout for option in ("always", "never"))
    assert colored != plain
    assert ESCAPE_SEQUENCE.sub("", colored) == plain


def test_growth_is_red_and_savings_are_green():
    rows = [["+1 kB", "~2 kB", "5 kB"], ["~-3 kB", "-4 kB", "6 kB"], ["0 B", "0 B", "-"]]
    document = [Table([*map(Column, ("Change", "Saves", "Size"))], rows)]
    assert list_colored_texts(document, RED) == ["+1 kB", "-4 kB"]
    assert list_colored_texts(document, GREEN) == ["~2 kB", "~-3 kB"]


def test_status_selects_the_color_of_a_verdict():
    document = [
        Heading("❌ over"),
        Paragraph("failed", status="failure"),
        Paragraph("✅ passed", True),
    ]
    assert list_colored_texts(document, RED) == ["❌ over", "failed"]
    assert list_colored_texts(document, GREEN) == ["✅ passed"]


@pytest.mark.parametrize("text", ["❌", "✅", "+1 kB", "-1 kB", "native", "\x1b[31mred", "\x9b31m"])
def test_name_selects_no_color(text):
    name = Name(text)
    table = Table([Column("Status", False), Column("Change")], [[name, name]])
    output = render_terminal([Paragraph(t"{name} grew", is_verdict=True), table], 80, color=True)
    assert set(ESCAPE_SEQUENCE.findall(output)) == {"\x1b[0m", "\x1b[1m", "\x1b[2m"}
    assert ESCAPE_SEQUENCE.sub("", output).replace("\n", "").isprintable()


def test_style_does_not_hide_a_log_command():
    old, new = (make_snapshot(make_kernel("k()", file=name)) for name in ("::error::a", "b"))
    output = cubinsize.render(cubinsize.diff(old, new), color=True)
    assert not LOG_COMMAND.search(ESCAPE_SEQUENCE.sub("", output))


def test_bar_is_proportional_to_the_share():
    table = Table([Column("Name", False), Column("Share")], [["a", "75.0%"], ["b", "<0.1%"]])
    assert render_terminal([table], 80).splitlines()[2:] == ["a     75.0%  ███████▌", "b     <0.1%"]
    assert "█" not in render_terminal([table], 15)


def test_wrapped_cells_stay_verbatim():
    cells = ["True", "1e3", "007", "a sentence that is much too long for its column " * 2]
    table = Table([Column("Text", False, is_prose=True)], [[cell] for cell in cells])
    lines = render_terminal([table], 40).splitlines()
    assert max(map(len, lines)) <= 40
    assert " ".join(lines[2:]).split() == " ".join(cells).split()
