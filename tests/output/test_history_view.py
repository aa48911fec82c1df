"""The text that `history` prints."""

from dataclasses import replace

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.commands.test_history import SERIES, make_build, write_wheel
from tests.conftest import get_library


def render_history(series, size_limit=None, **options):
    return " ".join(cubinsize.render(cubinsize.history(series, cap=size_limit, **options)).split())


def test_output_starts_with_growth_largest_step_and_steady_template():
    out = render_history(SERIES)
    assert out.startswith("The size on disk grew by 334.4 kB")  # 20,900 instructions of 16 bytes
    assert "+321.6 kB from b5 to b6 (2026-03-02). Main cause (+320.0 kB): jumps" in out
    assert "+12.8 kB in 8 other steps" in out
    assert "creeps +14.4 kB 30.4 kB 9 of 9 steps" in out
    assert "Sorted by date" in out


def test_missing_forecast_states_the_reason():
    assert "needs 5 build dates, and has 3" in render_history(SERIES[:3], "1 MB")
    flat = [replace(SERIES[0], date=snapshot.date) for snapshot in SERIES]
    assert "No upward trend" in render_history(flat, "1 MB")
    assert "since b6" in render_history(SERIES, "200 kB")
    assert "Not reached within 10 years" in render_history(SERIES, "1 GB")
    assert "the last build has no date" in render_history(
        [*SERIES, replace(SERIES[9], date=None)], "1 MB"
    )
    assert "the only build" in render_history(SERIES[:1], "1 MB")


def test_lower_bound_gives_upper_bound_on_headroom(tmp_path):
    (tmp_path / "b.toml").write_text("[[kernel]]\nreachable_instructions = 500\nfixed = true\n")
    indirect_caller = make_snapshot(make_kernel("k()", 100, calls_indirectly=True))
    result = cubinsize.history(indirect_caller, match="k", budget=tmp_path / "b.toml")
    out = " ".join(cubinsize.render(result).split())
    assert "at most 400 reachable instructions of headroom" in out
    assert "Ceiling" not in out


def test_binaries_keep_argument_order(cli):
    out = cli("history", get_library("lineinfo"), get_library()).unwrapped_stdout
    assert "from lineinfo/libattention.so to base/libattention.so. Main cause (-" in out
    assert "kB): -lineinfo" in out
    assert "In input order" in out


def test_package_components_may_be_unknown():
    series = [make_build(index, package=("a.whl", 1000 * index)) for index in (5, 6)]
    result = cubinsize.history(series)
    assert "+320.0 kB on disk" in " ".join(cubinsize.render(result).split())
    assert "parts unknown" in cubinsize.render(result, "html")


def test_forecast_shows_dates_and_excluded_steps():
    text = render_history(SERIES, f"{SERIES[-1].file_bytes + 16_080} B")  # 100.5 days of growth
    assert "between 2026-07-10 and 2026-07-11" in text
    assert "without 1 one-time step" in text


def test_filter_shows_instructions_and_ceiling_that_will_be_reached(tmp_path):
    (tmp_path / "b.toml").write_text('ceiling = 2905\n[[total]]\nbytes = "1 MB"\n')
    text = render_history(SERIES, match="creeps", budget=tmp_path / "b.toml")
    assert "Instructions: 1,000 -> 1,900" in text
    assert "Ceiling of 2,905 instructions: 1,005 instructions of headroom" in text
    assert "Limit of 1.0 MB on total bytes" in text


def test_long_series_shows_its_ends_and_large_steps():
    lines = cubinsize.render(cubinsize.history(SERIES, top=4)).splitlines()
    assert [line.split()[0] for line in lines if "█" in line] == ["b0", "b5", "b6", "b9"]


def test_member_dates_are_explained(tmp_path):
    assert "newest member" in render_history(write_wheel(tmp_path, "1.0", date=(2026, 3, 1)))
