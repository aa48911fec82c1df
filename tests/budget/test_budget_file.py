"""Parsing of budget files: accepted spellings, and errors."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize import InputError
from cubinsize.budget.parser import parse_budget
from cubinsize.budget.paths import resolve_paths
from cubinsize.budget.quantities import compute_limit, parse_amount
from cubinsize.budget.schema import METRICS_BY_RULE_KIND, SETTINGS
from tests.conftest import ROOT, TESTDATA

FORMAT_1 = TESTDATA / "budgets" / "format-1.toml"


def get_amounts(rule):
    return {"+" * limit.is_growth + limit.metric: limit.amount for limit in rule.limits}


def test_format_1_sample_parses_to_the_rules(cli):
    budget = cubinsize.load_budget(FORMAT_1)
    assert (budget.ceiling, budget.headroom) == (1_000_000, Fraction(5, 100))
    assert budget.deny == ("device-debug", "line-info")
    total, package, narrowed, kernels, templates, smooth = budget.rules
    assert get_amounts(total) == {
        "file_bytes": 1_048_576,
        "host_bytes": 100_000,
        "stored_bytes": 200_000,
        "bytes": 500_000,
        "code_bytes": 65_536,
        "instructions": 2000,
        "kernels": 30,
        "+file_bytes": Fraction(1, 2),
        "+kernels": 10,
    }
    assert (total.fixed, total.optional, package.fixed, package.optional) == (1, 0, 0, 1)
    assert (narrowed.arch, narrowed.file) == (("sm_80", "sm_90"), ("libattention",))
    assert (kernels.warn_at, templates.warn_at) == (Fraction(99, 100), Fraction(90, 100))
    assert templates.match == ("attention", "for_each*kernel")
    assert get_amounts(templates)["+bytes"] == 10_000
    assert get_amounts(smooth) == {"instructions": 400, "+registers": 0}
    assert (smooth.name, smooth.reason) == (("demo::smooth_kernel",), "Unrolled on purpose")

    result = cli("check", "--budget", FORMAT_1, "--format", "json")
    assert (result.exit_code, result.json["warnings"]) == (0, [])


def test_format_2_sample_parses_to_the_rules(cli):
    path = FORMAT_1.with_name("format-2.toml")
    budget = cubinsize.load_budget(path)
    assert (budget.archs, budget.toolkits) == (("sm_80", "sm_90"), ("13.0",))
    assert (budget.source_roots, budget.deny) == (("../attention",), ("unreachable",))
    current, future = budget.gpus
    assert get_amounts(current) == {
        "missing": 0,
        "stubs": 1,
        "idle": 2,
        "jit": 3,
        "driver": (13, 0),
    }
    assert ([gpu.capability for gpu in current.gpus], current.driver) == ([80, 90], (13, 0))
    assert (current.fixed, future.optional, get_amounts(future)) == (True, True, {"missing": 18})
    assert [(rule.kind, rule.table, get_amounts(rule)) for rule in budget.metric_rules] == [
        ("kernel", "", {"registers": 64, "fp64_instructions": 40, "max_threads": 256}),
        ("kernel", "", {"spills": 0}),
        ("kernel", "generated", {"instructions": 58, "stack_bytes": 0}),
        ("template", "generated", {"instantiations": 14, "bytes": 58_000}),
        ("kernel", "generated", {"instructions": 30}),
        ("template", "generated", {"code_bytes": 4096, "instructions": 70}),
        ("kernel", "exceptions", {"spills": 4}),
    ]
    assert (budget.rules[-1].arch, budget.rules[-1].file) == (("sm_90",), ("libattention",))

    assert cli("check", "--budget", path).exit_code == 0
    unrolled = cli("check", "--budget", path, TESTDATA / "attention/unroll")
    assert (unrolled.exit_code, unrolled.stdout.count("Kept rolled")) == (1, 1)


def test_format_3_sample_parses_to_the_rules(cli):
    path = TESTDATA / "budgets" / "format-3.toml"
    budget = cubinsize.load_budget(path)
    total, growth, unchanged, default, *_ = budget.metric_rules
    assert (budget.format, budget.binaries) == (3, ("libattention",))
    assert total.optional_keys == ("instructions",)
    assert [(limit.amount, limit.minimum_growth) for limit in growth.limits] == [(0.25, 256)]
    assert (unchanged.match, unchanged.limits) == (("clear",), ())
    assert unchanged.unchanged
    assert get_amounts(default) == {"instructions": 105, "fp64_instructions": 200}
    assert cli("check", "--budget", path, "--baseline", TESTDATA / "attention/moved").exit_code == 0
    assert cli("check", "--budget", path, TESTDATA / "attention/unroll").exit_code == 1


def test_rules_and_limits_record_the_line():
    lines = FORMAT_1.read_text().splitlines()
    for rule in cubinsize.load_budget(FORMAT_1).rules:
        assert lines[rule.line - 1] == f"[[{rule.kind}]]"
        assert all(f"{limit.metric} = " in lines[limit.line - 1] for limit in rule.limits)


def test_line_numbers_ignore_strings_and_comments():
    text = "\n".join(
        [
            *("paths = [", "  'a]', # [", '  "b\\"[",', "]"),
            *('[[kernel]] # "', 'reason = """', "[[kernel]]", "spills = 1", '"""', "spills = 0"),
            *('[["kernel"]]', "spills = 2"),
        ]
    )
    rules = parse_budget(text).rules
    assert [(rule.line, rule.limits[0].line) for rule in rules] == [(5, 10), (11, 12)]


def test_manual_documents_every_key():
    manual = (ROOT / "docs" / "budgets.md").read_text()
    for key in (
        *SETTINGS,
        *(metric for metrics in METRICS_BY_RULE_KIND.values() for metric in metrics),
    ):
        assert f"`{key}`" in manual


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('bytes = "512 KiB"', 524_288),
        ('bytes = "1.5GB"', 1_500_000_000),
        ('bytes = "100 mb"', 100_000_000),
        ('bytes = " 2\xa0MiB "', 2_097_152),
        ("bytes = '4096 bytes'", 4096),
        ('bytes = "1,234.5 kB"', 1_234_500),
        ("bytes = 0x1000", 4096),
        ('instructions = "2M"', 2_000_000),
        ('instructions = "1.5 k"', 1500),
        ("instructions = 2_000_000", 2_000_000),
        ('instructions = "2,000,000"', 2_000_000),
        ('instructions = "2 000 000"', 2_000_000),
        ("instructions = 2e6", 2_000_000),
        ("instructions = 64.0", 64),
        ('growth = { bytes = "+2.5 %" }', Fraction(25, 1000)),
        ('growth.bytes = "1 kB"', 1000),
    ],
)
def test_amount_spellings_parse_to_the_value(line, expected):
    assert parse_budget(f"[[total]]\n{line}").rules[0].limits[0].amount == expected


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n  ").rstrip(),
        lambda text: text.replace(" = ", "=").replace('"', "'"),
    ],
)
def test_bom_line_ends_and_quotes_do_not_affect_parsing(transform):
    text = FORMAT_1.read_text()
    assert parse_budget(transform(text).encode()) == parse_budget(text)


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("[[kernel]]\ninstrucions = 5", 2, "did you mean 'instructions'"),
        ("\n[[kernels]]\nspills = 5", 2, "did you mean 'kernel'"),
        ("[[kernel]]\nspills = 0\nceiling = 5", 3, "above the first rule"),
        ("registers = 5", 1, "[[kernel]] rule"),
        ("[[template]]\nkernels = 5", 2, "'instantiations'"),
        ('[[total]]\nbytes = "100M"', 2, '"100 MB" or "100 MiB"'),
        ('[[total]]\nbytes = "1,500 GB"', 2, "ambiguous"),
        ('[[total]]\nbytes = "1,5 GB"', 2, "ambiguous"),
        ("[[total]]\nbytes = 1.5", 2, "512 KiB"),
        ("[[total]]\ninstructions = 50.000", 2, "50_000"),
        ('[[total]]\ninstructions = "2 MB"', 2, "wrong unit"),
        ('[[total]]\nbytes = "5%"', 2, "growth = {"),
        ("[[total]]\nbytes = -1", 2, "negative"),
        ("[[total]]\nbytes = true", 2, "must be a number"),
        ("[[total]]\nbytes = inf", 2, "not a number"),
        ("[[total]]\nbytes = 1e40", 2, "too large"),
        ("[[total]]\nbytes = 512 KiB", 2, "in quotes"),
        ("[[total]]\nbytes = “5 MB”", 2, "straight quotes"),
        ("[[total]]\nkernels = 2,000", 2, "2_000_000"),
        ("[[total]]\nkernels = 1\nkernels = 2\n", 3, "each key once"),
        ('[[total]]\ngrowth = "2%"', 2, "growth = {"),
        ("[[total]]\ngrowth = { bytes = 0.02 }", 2, '"2%"'),
        ("[[total]]\ngrowth = { bytes = nan }", 2, "not a number"),
        ("[[total]]\n[total.growth]\nbyts = 1", 3, "did you mean 'bytes'"),
        ('[[total]]\nfile_bytes = 1\narch = "sm_90"', 3, "stored_bytes"),
        ('[[total]]\nbytes = 1\narch = "hopper"', 3, "such as sm_90"),
        ('[[total]]\nbytes = 1\nfixed = "yes"', 3, "true or false"),
        ('\n[[kernel]]\nmatch = "a"', 2, "limits nothing"),
        ('[[kernel]]\nname = "a"\nmatch = "a"\nspills = 0', 3, "not both"),
        ('[[kernel]]\nmatch = ""\nspills = 0', 2, "empty"),
        ('paths = ["build\\lib.dll"]', 1, "single quotes"),
        ('deny = ["device_debug"]', 1, "did you mean 'device-debug'"),
        ("ceiling = 0", 1, "cannot be turned off"),
        ("warn_at = 95", 1, "percent sign"),
        ("kernel = 5", 1, "[[kernel]]"),
        ("novelty = 1\nformat = 4", 2, "upgrade cubinsize"),
        ('[generated]\n"k" = { registres = 1 }', 2, "did you mean 'registers'"),
        ('[generated]\n"k" = 5', 2, "reads like"),
        ("[generated.k]\nregisters = 5", 1, "reads like"),
        ('generated = { "k" = { registers = 5 } }', 1, "reads like"),
        ('[generated]\n"k" = {}', 2, "limits nothing"),
        ('[[generated]]\n"k" = { spills = 0 }', 1, "write [generated]"),
        ('toolkit = "latest"', 1, '"12.9"'),
        ("archs = []", 1, "empty"),
        ("<<<<<<< HEAD\n", 1, "merge conflict"),
        ("ceiling = 5".encode("utf-16"), 1, "as UTF-8"),
        ("ceiling = 5".encode("utf-16-le"), 1, "as UTF-8"),
    ],
)
def test_error_names_the_line_and_fix(text, line, fix):
    with pytest.raises(InputError) as caught:
        parse_budget(text, "b.toml")
    assert str(caught.value).startswith(f"b.toml:{line}: ")
    assert fix in str(caught.value)


@pytest.mark.parametrize("text", ["#" * 9_000_000, "a = " + "[" * 5000, "ceiling = " + "9" * 5000])
def test_oversized_input_is_rejected(text):
    with pytest.raises(InputError, match=r"limit of 8 MiB|too long or too deep"):
        parse_budget(text)


@given(st.integers(0, 1200), st.integers(0, 12), st.text("[]{}\"'#=.,\n\\ 0%a", max_size=3))
def test_corrupt_file_raises_only_input_error(offset, length, inserted):
    text = FORMAT_1.read_text()
    try:
        assert parse_budget(text[:offset] + inserted + text[offset + length :]).name
    except InputError as error:
        assert str(error).startswith("cubinsize.toml:")


@given(st.integers(0, 10**12), st.integers(0, 50), st.sampled_from(["", '"1 MiB"']))
def test_computed_limit_round_trips_with_the_headroom(value, percent, old_text):
    for metric in ("bytes", "instructions"):
        limit, text = compute_limit(metric, value, Fraction(percent, 100), old_text)
        assert parse_amount(metric, text.strip('"')) == limit
        assert value * (100 + percent) <= limit * 100 <= value * (100 + percent) * 1.011 + 100


def test_paths_are_relative_to_the_budget_and_must_match(tmp_path):
    directory = tmp_path / "odd [1] name"
    (directory / "empty").mkdir(parents=True)
    (directory / "a.so").write_bytes((TESTDATA / "attention/base/libattention.so").read_bytes())
    file = directory / "b.toml"
    file.write_text('paths = "*.so"')
    assert len(cubinsize.measure(resolve_paths(cubinsize.load_budget(file))).files) == 1
    for entry in ("b.so", "*.dll", "empty"):
        file.write_text(f'\npaths = ["a.so", "{entry}"]')
        with pytest.raises(InputError, match=r"b\.toml:2: no file matches"):
            resolve_paths(cubinsize.load_budget(file))
