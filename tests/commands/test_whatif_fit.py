"""`--fit` plans. If a build exists that follows a plan, its size is the expected value."""

import tarfile
from itertools import combinations, pairwise

import pytest

import cubinsize
from tests.commands.test_whatif import get_build_path, get_build_size, make_tarball, make_wheel
from tests.conftest import TESTDATA, get_library


def get_step_options(result):
    return [
        {key: value for key, value in vars(step.change).items() if value} for step in result.plan
    ]


def test_plan_prefers_free_change_to_larger_saving():
    result = cubinsize.whatif(get_library("lineinfo"), fit=get_build_size("base"))
    assert (result.fits, get_step_options(result)) == (True, [{"strip_debug": True}])
    assert result.file_bytes.new == get_build_size("base")


def test_plan_prefers_mildest_compression_to_dropping_gpu():
    result = cubinsize.whatif(get_library("arch"), fit=get_build_size("base"))  # as without sm_75
    assert (get_step_options(result), result.gpus) == ([{"compress": "speed"}], [])


def test_plan_steps_sum_to_total_prediction():
    result = cubinsize.whatif(
        get_library("lineinfo"), fit=get_build_size("compressed") - 1, keep_gpus="sm_90"
    )
    assert result.fits
    assert [step.cost for step in result.plan] == sorted(
        (step.cost for step in result.plan), key=["nothing", "time", "gpu"].index
    )
    sizes = [step.file_bytes for step in result.plan]
    assert (sizes[0].old, sizes[-1].new) == (get_build_size("lineinfo"), result.file_bytes.new)
    assert all(first.new == second.old > second.new for first, second in pairwise(sizes))
    direct_result = cubinsize.whatif(get_library("lineinfo"), **vars(result.change))
    assert direct_result.file_bytes == result.file_bytes


@pytest.mark.parametrize("gpu", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_120", "future"])
def test_plan_breaks_no_kernel_on_required_gpu(gpu):
    result = cubinsize.whatif(get_build_path("mixed.fatbin"), fit=1, keep_gpus=gpu)
    assert result.change.drop_arch
    assert not [
        tradeoff for tradeoff in result.gpus if tradeoff.gpu == gpu and tradeoff.breaks_kernels
    ]


def test_plan_retains_only_architecture_of_required_gpu():
    result = cubinsize.whatif(get_library("arch"), fit=1, keep_gpus="sm_86")
    assert sorted(result.change.drop_arch) == ["sm_75", "sm_90"]


def test_plan_reports_closest_result_when_nothing_fits(cli):
    command = ("whatif", get_library(), "--fit", "10kB", "--keep-gpus", "sm_80,sm_90")
    output = cli(*command, "--format", "json").json
    assert (output["fits"], output["change"]["drop_arch"]) == (False, [])
    assert output["file_bytes"]["new"] == pytest.approx(get_build_size("size.so"), rel=0.01)
    assert output["remaining"][0]["template"] == "demo::attention_kernel"


def test_plan_always_retains_one_gpu():
    assert len(cubinsize.whatif(get_library("arch"), fit=1).change.drop_arch) == 2


def test_plan_is_empty_when_build_already_fits():
    result = cubinsize.whatif(get_library(), fit="1 MB")
    assert (result.fits, result.plan, result.file_bytes.new) == (True, [], get_build_size("base"))


def test_plan_for_wheel_limits_package_size(tmp_path):
    sizes = TESTDATA / "launches"
    old = make_wheel(tmp_path / "old.whl", {"lib.so": sizes / "sizes.so"})
    new = make_wheel(tmp_path / "new.whl", {"lib.so": sizes / "sizes-fixed.so"})
    result = cubinsize.whatif(old, fit=(old.stat().st_size + new.stat().st_size) // 2)
    # --drop-unreachable also fits, but it can break code.
    assert (result.capped, result.fits, result.cost) == ("package_bytes", True, "time")


def test_fit_reads_size_limit_and_gpus_from_budget(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = '[[total]]\nfile_bytes = "28 kB"\n[[gpu]]\nname = "sm_75"\nmissing = 0\n'
    (tmp_path / "cubinsize.toml").write_text(rules)
    assert (
        f"cubinsize whatif {get_library('arch')} --fit"
        in cli("check", get_library("arch")).unwrapped_stdout
    )
    output = cli("whatif", get_library("arch"), "--fit", "--format", "json").json
    assert (output["cap"], output["fits"]) == (28_000, True)
    assert output["change"]["drop_arch"]
    assert "sm_75" not in output["change"]["drop_arch"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fit", "100M"], 'write "100 MB" or "100 MiB"'),
        (["--fit"], "--fit needs a size"),
        (["--fit", "1MB", "--keep-gpus", "hopper"], "is no GPU"),
        (["--fit", "1MB", "--strip-host"], "--fit chooses the changes itself"),
        (["--keep-gpus", "sm_90"], "--keep-gpus requires --fit"),
    ],
)
def test_fit_rejects_invalid_options(cli, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("whatif", get_library(), *options)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert cause in outcome.stderr


def test_fit_plans_for_tarball(tmp_path):
    old = make_tarball(tmp_path / "old.tar.gz", get_library("lineinfo"))
    result = cubinsize.whatif(old, fit=old.stat().st_size - 1)
    assert (result.capped, get_step_options(result)) == ("package_bytes", [{"strip_debug": True}])


@pytest.mark.parametrize(("size", "exit_code"), [("1MB", 0), ("100kB", 0), ("1kB", 1)])
def test_fit_exit_code_is_1_if_nothing_fits(cli, size, exit_code):
    assert cli("whatif", get_library(), "--fit", size).exit_code == exit_code


def test_fit_accepts_path_in_place_of_size_and_product_names(cli, tmp_path):
    (budget := tmp_path / "b.toml").write_text('[[total]]\nfile_bytes = "1 kB"\n')
    options = ("--budget", budget, "--keep-gpus", "H100,RTX 3090", "--format", "json")
    output = cli("whatif", "--fit", get_library("arch"), *options).json
    assert output["change"]["drop_arch"] == ["sm_75"]


def plan_for_rules(directory, rules, *paths):
    (budget := directory / "cubinsize.toml").write_text(f"format = 2\n{rules}")
    return cubinsize.whatif(*paths, fit=True, budget=budget)


def test_fit_meets_package_limit_and_file_limit_together(tmp_path):
    wheel = make_wheel(tmp_path / "demo.whl", {"lib.so": get_library("lineinfo")})
    rules = '[[total]]\npackage_bytes = "20 kB"\nfile_bytes = "60 kB"\n'
    result = plan_for_rules(tmp_path, rules, wheel)
    assert result.fits
    assert result.package_bytes.new <= 20_000
    assert result.file_bytes.new <= 60_000


@pytest.mark.parametrize(("jit_count", "drops_sass"), [(0, False), (1000, True)])
def test_fit_allows_ptx_jit_up_to_gpu_limit(tmp_path, jit_count, drops_sass):
    rules = f'[[total]]\nfile_bytes = "1 kB"\n[[gpu]]\nname = "sm_90"\njit = {jit_count}\n'
    result = plan_for_rules(tmp_path, rules, get_library("ptx"))
    assert ("sm_90" in result.change.drop_arch) == drops_sass


def test_fit_ignores_overridden_limit(tmp_path):
    rules = '[[total]]\nfile_bytes = "1 kB"\n[[total]]\nfile_bytes = "1 MB"\n'
    result = plan_for_rules(tmp_path, rules, get_library())
    assert (result.fits, result.plan, result.cap) == (True, [], 1_000_000)


def test_fit_meets_limit_on_one_file(tmp_path):
    wheel = make_wheel(
        tmp_path / "demo.whl", {"a.so": get_library("lineinfo"), "b.so": get_library()}
    )
    rules = '[[total]]\nfile = "b.so"\nfile_bytes = "100 kB"\n'
    result = plan_for_rules(tmp_path, rules, wheel)
    assert get_step_options(result) == [{"compress": "speed"}]  # b.so has no line info
    assert result.limits[0].new == pytest.approx(get_build_size("speed.so"), rel=0.01)


@pytest.mark.parametrize(
    ("metric", "expected"), [("stored_bytes", "compress"), ("bytes", "drop_arch")]
)
def test_fit_meets_limit_on_device_code(tmp_path, metric, expected):
    result = plan_for_rules(tmp_path, f'[[total]]\n{metric} = "110 kB"\n', get_library("arch"))
    assert (result.fits, [*get_step_options(result)[0]]) == (True, [expected])


@pytest.mark.parametrize("size_limit", [20_000, 24_000, 28_000, 32_000])
def test_plan_breaks_as_few_gpus_as_any_combination(size_limit):
    path, archs = get_library("arch"), ("sm_75", "sm_80", "sm_90")
    results = [
        cubinsize.whatif(path, drop_arch=dropped, compress="size")
        for count in range(len(archs))
        for dropped in combinations(archs, count)
    ]
    counts = [len(result.gpus) for result in results if result.file_bytes.new <= size_limit]
    plan = cubinsize.whatif(path, fit=size_limit)
    assert plan.fits == bool(counts)
    assert not counts or len(plan.gpus) == min(counts)


def test_fit_accepts_wheel_with_nested_tarball(tmp_path):
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as inner:
        inner.add(TESTDATA / "whatif" / "math.cu", "math.cu")
    members = {"lib.so": get_library("lineinfo"), "data.tar.gz": tmp_path / "data.tar.gz"}
    wheel = make_wheel(tmp_path / "demo.whl", members)
    assert get_step_options(cubinsize.whatif(wheel, fit=wheel.stat().st_size - 1)) == [
        {"strip_debug": True}
    ]


def test_plan_assigns_gpu_cost_to_every_contributing_step():
    result = cubinsize.whatif(get_build_path("ptx"), fit=1, keep_gpus="sm_80")
    costs = {step.change.drop_arch: step.cost for step in result.plan if step.change.drop_arch}
    assert costs == {("sm_90",): "gpu", ("compute_90",): "gpu"}
