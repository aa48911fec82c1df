"""Parameter names and source locations in each command. Expected lines come from attention.cu."""

import shutil
from dataclasses import replace

import pytest
from msgspec import structs

import cubinsize
from cubinsize.model.definitions import SourceLocation, TemplateParameter
from cubinsize.output.html.costs import analyze_templates
from cubinsize.query.select import select_rows
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library

ROOT = TESTDATA / "attention"


def find_definition_line(name):
    lines = enumerate((ROOT / "attention.cu").read_text().splitlines(), 1)
    (line_number,) = [
        line_number for line_number, line in lines if f"__global__ void {name}(" in line
    ]
    return line_number


def test_explain_names_the_arguments(cli, monkeypatch):
    monkeypatch.chdir(TESTDATA)
    arguments = (
        "explain",
        get_library(),
        "--match",
        "attention_kernel",
        "--source-root",
        "attention",
    )
    (template,) = cli(*arguments, "--format", "json").json["templates"]
    assert [argument["name"] for argument in template["arguments"]] == ["T", "HeadDim", "Causal"]
    line = find_definition_line("attention_kernel")
    assert template["definition"] == {"file": "attention/attention.cu", "line": line}


def test_definition_is_unknown_without_source_root():
    (template,) = cubinsize.explain(get_library(), match="attention_kernel").templates
    assert template.definition is None
    assert {argument.name for argument in template.arguments} == {None}


def test_kernel_has_source_location():
    (explained,) = cubinsize.explain(get_library(), match="clear_kernel", source_roots=ROOT).kernels
    assert explained.definition.line == find_definition_line("clear_kernel")


def test_trait_and_tuple_arguments_are_named(tmp_path):
    (tmp_path / "k.cu").write_text(
        "template <int Rows, class Shape, class T> struct Traits {};\n"
        "template <class Config, class T> __global__ void k() {}"
    )
    names = [
        f"k<Traits<{rows}, cute::tuple<cute::C<8>, cute::C<{side}>>, {one}>, {other}>()"
        for rows in (1, 2)
        for side in (16, 32)
        for one in ("int", "float")
        for other in ("char", "long")
    ]
    result = cubinsize.explain(
        make_snapshot(*map(make_kernel, names)), match="k", source_roots=tmp_path
    )
    assert result.templates[0].names == {"1.1": "Rows", "1.2.2.1": "Shape[1]", "1.3": "T", "2": "T"}
    assert "T (1.3)" in cubinsize.render(result)


def test_snapshot_retains_definitions_after_source_is_removed(cli, tmp_path):
    (source := tmp_path / "src").mkdir()
    shutil.copy(ROOT / "attention.cu", source)
    saved = tmp_path / "a.snap"
    assert cli("snapshot", get_library(), "-o", saved, "--source-root", source).exit_code == 0
    shutil.rmtree(source)
    assert "HeadDim" in cli("explain", saved, "--match", "attention_kernel").stdout
    assert {
        definition.location.file for definition in cubinsize.load_snapshot(saved).definitions
    } == {"attention.cu"}


def test_html_page_has_names_and_locations():
    snapshot = cubinsize.measure(get_library(), source_roots=[ROOT])
    (panel,) = analyze_templates(
        snapshot, select_rows(snapshot), ["demo::attention_kernel"], 1
    ).costs.values()
    assert panel["arguments"][1]["title"] == "Argument HeadDim"
    assert f"attention.cu:{find_definition_line('attention_kernel')}" in panel["summary"]


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": (TemplateParameter("a`b\n::error::", "type"),)},
        {"location": SourceLocation("a.cu", 0)},
        {"signature": ("int",) * 5000},
        {"location": SourceLocation("a" * 5000, 1)},
    ],
)
def test_invalid_definition_in_snapshot_is_refused(tmp_path, fields):
    snapshot = cubinsize.measure(get_library(), source_roots=ROOT)
    forged = structs.replace(snapshot.definitions[0], **fields)
    cubinsize.save_snapshot(replace(snapshot, definitions=(forged,)), tmp_path / "a.snap")
    with pytest.raises(cubinsize.InputError, match="corrupt"):
        cubinsize.load_snapshot(tmp_path / "a.snap")


def test_forged_file_name_is_escaped():
    snapshot = cubinsize.measure(get_library(), source_roots=ROOT)
    location = SourceLocation("[a](b) @c \x1b[2J\n::error::.cu", 3)
    forged = tuple(
        structs.replace(definition, location=location) for definition in snapshot.definitions
    )
    result = cubinsize.explain(replace(snapshot, definitions=forged), match="clear_kernel")
    assert r"(`[a](b) @c \x1b[2J\n::error::.cu`:3)" in cubinsize.render(result, "markdown")


@pytest.mark.parametrize("root", ["nowhere", "", __file__])
def test_source_root_must_be_a_directory(cli, root):
    code, _, err = cli("report", get_library(), "--source-root", root)
    assert code == 2
    assert "the source root" in err


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encoding_and_line_endings_do_not_change_definitions(tmp_path, encoding, newline):
    text = (ROOT / "attention.cu").read_text()
    (tmp_path / "attention.cu").write_text(text, encoding, newline=newline)
    expected, actual = (
        cubinsize.measure(get_library(), source_roots=root).definitions for root in (ROOT, tmp_path)
    )
    assert [definition.location.line for definition in actual] == [
        definition.location.line for definition in expected
    ]
    assert actual[0].parameters == expected[0].parameters


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\xff\xfe#", "UTF-16"), (b" " * (17 << 20), "16 MiB")], ids=len
)
def test_unreadable_source_is_named_and_others_are_read(tmp_path, caplog, content, cause):
    shutil.copy(ROOT / "attention.cu", tmp_path)
    (tmp_path / "bad.cuh").write_bytes(content)
    assert cubinsize.measure(get_library(), source_roots=tmp_path).definitions
    (message,) = caplog.messages
    assert "bad.cuh" in message
    assert cause in message
