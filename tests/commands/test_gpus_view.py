"""The text that `gpus`, `report`, `diff` and the review comment print about GPUs."""

import cubinsize
from cubinsize.budget.parser import parse_budget
from cubinsize.model.rows import BodyKind
from cubinsize.output.views.review import render_comment
from cubinsize.review.comparison import BaselineSource
from cubinsize.review.job import ReviewPolicy, create_job_review, should_post_comment
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA
from tests.driver.test_choice import get_gpu_build_path


def test_diff_view_shows_reduced_max_threads():
    old, new = (make_snapshot(make_kernel("k()", max_threads=count)) for count in (1024, 896))
    assert "threads per block 1,024 -> 896 on sm_80" in cubinsize.render(cubinsize.diff(old, new))


def test_report_view_joins_nonadjacent_gpus():
    snapshot = make_snapshot(*(make_kernel("k()", arch=arch) for arch in ("sm_75", "sm_90")))
    assert "GPUs: sm_75 and sm_90;" in cubinsize.render(cubinsize.report(snapshot))


def test_report_and_explain_views_show_max_threads(cli):
    table = cli(
        "report", get_gpu_build_path("bounds.fatbin"), "--by", "kernel", "--match", "registers_65"
    ).stdout
    assert "Max threads" in table
    assert " 896 " in table
    explanation = cli(
        "explain", get_gpu_build_path("bounds.fatbin"), "--match", "registers_65"
    ).unwrapped_stdout
    assert "Max threads: 896 per block" in explanation


def test_gpus_view_explains_build_with_only_ir(cli):
    code, out, _ = cli("gpus", TESTDATA / "budgets" / "only-lto.fatbin")
    assert code == 0
    assert "no kernel that a GPU can load" in out
    assert "opaque IR" in out


def test_comment_is_posted_for_newer_driver_and_starts_with_loss():
    def run_review(old, new):
        policy = ReviewPolicy((), "auto", "100%", "100%", require_baseline=False, fail=True)
        budget = parse_budget("format = 1\n[[total]]\nkernels = 1\n", "cubinsize.toml")
        return create_job_review("k", "0" * 40, new, BaselineSource(old), budget, policy)

    def make_ptx_snapshot(version):
        return make_snapshot(make_kernel("k()", arch="compute_80", image={"ptx_version": version}))

    assert not should_post_comment(run_review(make_ptx_snapshot("8.4"), make_ptx_snapshot("8.4")))
    assert should_post_comment(run_review(make_ptx_snapshot("8.4"), make_ptx_snapshot("8.7")))
    old, new = (
        make_snapshot(make_kernel("k()", body=body))
        for body in (BodyKind.NONTRIVIAL, BodyKind.TRAPS)
    )
    first_line = render_comment(run_review(old, new)).splitlines()[0]
    assert "A100, A10 and L4: 1 kernel lost its code and is now a stub, from `k.cu`" in first_line


def test_gpus_view_counts_application_loaded_kernels(cli):
    assert (
        "Skipped: 4 kernels in precompiled images"
        in cli("gpus", get_gpu_build_path("ready-made")).unwrapped_stdout
    )


def test_diff_view_starts_with_lost_kernels(cli):
    prose = cli(
        "diff", get_gpu_build_path("sm_90a"), get_gpu_build_path("sm_80+sm_89")
    ).unwrapped_stdout
    assert prose.startswith("H100: 3 kernels lost their code, all from gemm.cu. ")
    assert "No kernel was" not in prose


def test_report_view_summarizes_gpus_in_one_line(cli):
    expected = "- GPUs: sm_80+ by PTX JIT; driver 13.5+.\n"
    assert expected in cli("report", get_gpu_build_path("newer-ptx")).stdout
