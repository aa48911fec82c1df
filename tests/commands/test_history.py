"""`history`, on series whose changes are known from how they were built."""

import csv
import datetime
import io
import tarfile
import zipfile
from dataclasses import replace

import pytest

import cubinsize
from cubinsize.commands.history import steps
from tests.builder import INSTRUCTION_BYTES, make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library

START = datetime.date(2026, 1, 1)
GROWTH_PER_BUILD = 100  # instructions that `creeps` gains in each build
STEP_INSTRUCTIONS = 20_000  # of the kernel that is added in build 6


def make_build(index, **options):
    kernels = [
        make_kernel("creeps<1>()", 1000 + GROWTH_PER_BUILD * index),
        make_kernel("stays()", 5000),
    ]
    kernels += [make_kernel("jumps()", STEP_INSTRUCTIONS, file="libk.so")] * (index >= 6)
    date = START + datetime.timedelta(10 * index)
    return replace(make_snapshot(*kernels, **options), label=f"b{index}", date=date)


SERIES = [make_build(index) for index in range(10)]


@pytest.fixture
def series_directory(tmp_path, monkeypatch):
    """A directory of the series' snapshots, whose names sort in another order."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved").mkdir()
    for index, snapshot in enumerate(SERIES):
        cubinsize.save_snapshot(snapshot, f"saved/{index * 7 % 10}.snap")
    return "saved"


def write_wheel(directory, version, variant="base", date=(1980, 1, 1), project="app"):
    path = directory / f"{project}-{version}-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(path, "w") as package:
        package.writestr(zipfile.ZipInfo("app/old.py", (1999, 1, 1, 0, 0, 0)), "")
        package.writestr(
            zipfile.ZipInfo("app/k.so", (*date, 0, 0, 0)), get_library(variant).read_bytes()
        )
    return path


def list_labels(result):
    return [point.label for point in result.points]


def test_json_has_every_point_and_step(cli, series_directory):
    data = cli("history", "saved/*.snap", "--format", "json").json
    assert [(point["label"], point["date"], point["file_bytes"]) for point in data["points"]] == [
        (snapshot.label, str(snapshot.date), snapshot.file_bytes) for snapshot in SERIES
    ]
    assert [step["is_large"] for step in data["steps"]] == [index == 5 for index in range(9)]
    assert [[cause["id"] for cause in step["causes"]] for step in data["steps"][4:6]] == [
        ["changed-kernels"],
        ["new-kernels", "changed-kernels"],
    ]
    assert [entry["template"] for entry in data["steady"]] == ["creeps"]
    assert data["forecast"] is None


def test_csv_has_record_per_build_and_escapes_formulas(cli, tmp_path):
    series = [replace(SERIES[5], label="=1+1"), SERIES[6]]
    first, second = csv.DictReader(io.StringIO(cubinsize.render(cubinsize.history(series), "csv")))
    assert (first["label"], first["change"], first["cause"]) == ("'=1+1", "", "")
    assert int(second["change"]) == (STEP_INSTRUCTIONS + GROWTH_PER_BUILD) * INSTRUCTION_BYTES
    assert second["cause"] == "new-kernels"


def test_forecast_excludes_one_time_step(cli, series_directory):
    # 100 and a half days on.
    size_limit = SERIES[-1].file_bytes + 10 * GROWTH_PER_BUILD * INSTRUCTION_BYTES + 80
    data = cli("history", series_directory, "--cap", size_limit, "--format", "json").json
    assert data["forecast"] == {"earliest": "2026-07-10", "latest": "2026-07-11"}
    assert data["caps"][0]["steps_left_out"] == 1


def test_hard_limits_are_ordered_by_forecast_date(cli, series_directory, tmp_path):
    (tmp_path / "cubinsize.toml").write_text(
        'format = 2\n[[total]]\nfile_bytes = "500 kB"\nfixed = true\n'
        '[[total]]\nbytes = "440 kB"\n'
        "[[total]]\ngrowth = { bytes = 1 }\nfixed = true\n"
        '[[total]]\npackage_bytes = "1 GB"\nfixed = true\n'
        '[[template]]\nname = "creeps"\ninstructions = 2005\nfixed = true\n'
    )
    data = cli("history", series_directory, "--format", "json").json
    assert [
        (entry["cap"]["metric"], entry["status"], entry["value"]) for entry in data["caps"]
    ] == [
        ("instructions", "forecast", 1900),
        ("file_bytes", "forecast", SERIES[-1].file_bytes),
        ("package_bytes", "unknown", None),
    ]
    assert data["forecast"]["earliest"] == "2026-04-11"  # 105 instructions at 10 a day


def test_total_limits_are_used_without_hard_limits(cli, series_directory, tmp_path):
    (tmp_path / "b.toml").write_text('[[total]]\nbytes = "1 kB"\n[[total]]\nbytes = "1 MB"\n')
    result = cubinsize.history(series_directory, budget="b.toml")
    assert [(projection.cap.limit, projection.status) for projection in result.caps] == [
        (10**6, "forecast")
    ]


def test_match_tracks_template_against_ceiling(cli, series_directory, tmp_path):
    (tmp_path / "b.toml").write_text('ceiling = 2905\n[[total]]\nbytes = "1 MB"\n')
    result = cubinsize.history(series_directory, match="creeps", budget="b.toml")
    counts = [1000 + GROWTH_PER_BUILD * index for index in range(10)]
    assert [point.instructions for point in result.points] == counts
    assert [point.largest.reachable_instructions for point in result.points] == counts
    assert not any(step.is_large for step in result.steps)
    ceiling, total = result.caps
    assert ceiling.forecast.earliest == datetime.date(2026, 7, 10)
    assert total.value == SERIES[-1].bytes.sum()  # a filter hides nothing from the budget


def test_match_of_kernel_that_is_added_later():
    result = cubinsize.history(SERIES, match="jumps")
    assert [point.instructions for point in result.points] == [0] * 6 + [STEP_INSTRUCTIONS] * 4
    assert [step.causes[0].id for step in result.steps if step.causes] == ["new-kernels"]


def test_new_architecture_does_not_hide_steady_growth():
    def make_multi_arch_build(index):
        archs = ["sm_80", "sm_90"][: 1 + (index >= 4)]
        sizes = {"creeps()": 3000 + 100 * index, "stays()": 5000}
        return make_snapshot(
            *(make_kernel(name, size, arch=a) for name, size in sizes.items() for a in archs)
        )

    result = cubinsize.history(map(make_multi_arch_build, range(8)))
    assert [step.causes[0].id for step in result.steps if step.is_large] == ["architectures"]
    assert [(growth.template, growth.steps) for growth in result.steady] == [("creeps", 6)]


def test_long_series_explains_only_largest_steps(monkeypatch):
    monkeypatch.setattr(steps, "_MAX_COMPARED_ROWS", 0)
    result = cubinsize.history(SERIES, top=4)
    assert [step.causes is not None for step in result.steps] == [index == 5 for index in range(9)]
    assert result.steps[0].templates == {"creeps": GROWTH_PER_BUILD * INSTRUCTION_BYTES}


def test_wheels_are_ordered_by_version_and_dated_by_members(tmp_path):
    dates = {"1.10.0": (2026, 3, 1), "1.10.0rc1": (2026, 2, 1), "1.9.1+cu128": (2026, 4, 1)}
    files = [write_wheel(tmp_path, version, date=date) for version, date in dates.items()]
    result = cubinsize.history(tmp_path)
    assert (result.order, result.metric) == ("version", "package_bytes")
    assert list_labels(result) == ["1.9.1+cu128", "1.10.0rc1", "1.10.0"]
    assert [point.date.month for point in result.points] == [4, 2, 3]
    assert result.points[-1].package_bytes == files[0].stat().st_size
    assert result.has_member_dates


@pytest.mark.parametrize("date", [(1980, 1, 1), (2016, 1, 1), (2020, 2, 2), (2026, 0, 0)])
def test_placeholder_member_date_is_unknown(tmp_path, date):
    assert cubinsize.history(write_wheel(tmp_path, "1.0", date=date)).points[0].date is None


def test_unversioned_tarballs_are_ordered_by_member_date(tmp_path):
    for name, seconds in (("a", 1_800_000_000), ("b", 1_700_000_000)):
        with (
            tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz") as tar,
            get_library().open("rb") as file,
        ):
            info = tar.gettarinfo(get_library(), "k.so")
            info.mtime = seconds
            tar.addfile(info, file)
    result = cubinsize.history(tmp_path / "*.gz")
    assert [(point.label, str(point.date)) for point in result.points] == [
        ("b.tar.gz", "2023-11-14"),
        ("a.tar.gz", "2027-01-15"),
    ]


def test_snapshot_of_wheel_has_version_and_no_date(tmp_path):
    cubinsize.save_snapshot(write_wheel(tmp_path, "2.0", date=(2026, 1, 1)), tmp_path / "s")
    (point,) = cubinsize.history(tmp_path / "s").points
    assert (point.label, point.date) == ("2.0", None)


def test_directory_with_one_release_is_one_build(tmp_path):
    files = [write_wheel(tmp_path, "1.0", project=project) for project in ("app", "libapp")]
    (point,) = cubinsize.history(tmp_path).points
    assert (point.label, point.package_bytes) == ("1.0", sum(f.stat().st_size for f in files))


@pytest.mark.parametrize("other", ["dep-3.0-py3-none-any.whl", "app-1.0-cp312-cp312-win_amd64.whl"])
def test_directory_with_two_series_is_refused(tmp_path, other):
    files = [write_wheel(tmp_path, version, project="app") for version in ("1.0", "1.1")]
    (tmp_path / other).write_bytes(files[0].read_bytes())
    with pytest.raises(cubinsize.UsageError, match=f"{other}.*choose one with a glob"):
        cubinsize.history(tmp_path)


def test_version_labels_determine_order():
    def sort_labels(*names):
        return list_labels(cubinsize.history(replace(SERIES[0], label=n, date=None) for n in names))

    assert sort_labels("v1.10", "v1.9") == ["v1.9", "v1.10"]
    assert sort_labels("v1.10", "v1.9", "v1.9") == ["v1.9", "v1.9 #2", "v1.10"]
    assert sort_labels("9000000", "1000000", "9000000") == ["9000000", "1000000", "9000000 #2"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--cap", "100M"], 2, "--cap '100M' is ambiguous"),
        (["--cap", "5%"], 2, "--cap '5%' is not a size"),
        (["--match", "creepz"], 2, "did you mean 'creeps'"),
        (["--budget", "none.toml"], 2, "none.toml"),
        (["gone.snap"], 2, "gone.snap"),
        ([TESTDATA / "build.sh"], 2, "build.sh"),
    ],
)
def test_invalid_input_gives_one_error_line(cli, series_directory, arguments, code, message):
    outcome = cli("history", series_directory, *arguments)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (code, "", 1)
    assert message in outcome.stderr


def test_binaries_keep_argument_order():
    result = cubinsize.history(get_library("lineinfo"), get_library())
    assert result.order == "given"
    assert list_labels(result) == ["lineinfo/libattention.so", "base/libattention.so"]
