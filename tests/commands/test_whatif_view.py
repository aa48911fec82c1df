"""The text of `whatif`: its view, and the advice, trade-offs and notes of each change."""

import pytest

import cubinsize
from cubinsize.commands.whatif.gpu_tradeoffs import format_short_tradeoff
from cubinsize.commands.whatif.result import GpuTradeoff
from tests.commands.test_whatif import HEAD_DIM_128, get_build_path, make_wheel, recompress_fatbin
from tests.commands.test_whatif_advice import FIXED_LIBRARY, SIZES_LIBRARY
from tests.conftest import get_library
from tests.driver.test_choice import get_gpu_build_path


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        (get_library("head-dim"), ["--drop", HEAD_DIM_128], "6 kernels: demo::attention_kernel"),
        (get_library("debug"), ["--strip-debug"], "only a rebuild can tell"),
        (get_library("debug"), ["--strip-debug"], "replace -G with -Xfatbin=-compress-all"),
        (get_library("debug"), [], "--strip-debug needs a rebuild no stepping"),
        (get_build_path("lto.fatbin"), ["--compress", "size"], "IR cannot be read"),
        (get_build_path("12.4.fatbin"), ["--compress", "size"], "--compress-mode needs nvcc 12.8"),
        (
            get_build_path("mixed.fatbin"),
            ["--drop-arch", "sm_90"],
            "code=sm_90 and -gencode=arch=compute_90a,code=sm_90a",
        ),
        (FIXED_LIBRARY, ["--drop-unreachable"], "No kernel of this project"),
        (SIZES_LIBRARY, ["--drop-unreachable"], "copy<int, 8>"),
        (get_build_path("ready-made.so"), ["--drop-arch", "sm_80"], "removes 1 precompiled image"),
        (get_build_path("rdc-needless.so"), ["--no-rdc"], "replace -rdc=true with"),
        (get_library(), ["--fit", "1MB"], "Already fits in 1.0 MB"),
        (
            get_library(),
            ["--fit", "10kB", "--keep-gpus", "sm_80,sm_90"],
            "Nothing fits in 10.0 kB. On disk: 112.9 kB ->",
        ),
        (
            get_gpu_build_path("bodies.fatbin"),
            ["--drop-arch", "sm_90"],
            "can no longer run 7 kernels (only a stub is left)",
        ),
    ],
)
def test_whatif_view_describes_result(cli, path, options, expected):
    assert expected in cli("whatif", path, *options).unwrapped_stdout


def test_whatif_notes_unmatched_compression_level():
    result = cubinsize.whatif(recompress_fatbin("13.5-balance.fatbin", 14), drop="clear_kernel")
    assert "could not be reproduced" in str(result.notes[0])


def test_whatif_view_warns_when_compression_grows_wheel(cli, tmp_path):
    wheel = make_wheel(tmp_path / "demo.whl", {"demo/lib.so": get_library()})
    prose = cli("whatif", wheel, "--compress", "speed").unwrapped_stdout
    assert "(65.3%) on disk" in prose
    assert "adds ~" in prose
    assert "The package grows" in prose


def test_whatif_view_lists_changed_files(cli, tmp_path):
    wheel = make_wheel(tmp_path / "demo.whl", {"a.so": get_library("arch"), "b.so": get_library()})
    assert (
        "a.so 153.9 kB 112.9 kB -41.0 kB"
        in cli("whatif", wheel, "--drop-arch", "sm_75").unwrapped_stdout
    )


def test_no_rdc_advice_names_only_independent_sources():
    (advice,) = map(str, cubinsize.whatif(get_build_path("rdc-all.so"), no_rdc=True).flags)
    assert "the source of smooth<2" in advice
    assert "gain" not in advice
    assert advice.startswith("replace -rdc=true with -static-global-template-stub=false")


def test_whatif_view_explains_change_without_effect(cli, tmp_path):
    prose = cli(
        "whatif", get_library("compressed"), "--compress", "balance", "--strip-debug"
    ).unwrapped_stdout
    assert "saves nothing on disk" in prose
    assert "already built with compression mode balance" in prose
    assert "no line info or debug data" in prose
    cubin = cubinsize.extract(get_library(), folder=tmp_path)[0]
    assert (
        "nvcc compresses only fatbins"
        in cli("whatif", cubin, "--compress", "size").unwrapped_stdout
    )
    assert "No build option shrinks" in cli("whatif", cubin).unwrapped_stdout


@pytest.mark.parametrize(
    ("archs", "expected"),
    [
        (
            "sm_86",
            "sm_86 and sm_89 GPUs (A10, RTX 30, L4, L40, RTX 40) fall back to the sm_80 code",
        ),
        ("sm_80", "sm_80 GPUs (A100, A30) fall back to PTX JIT from compute_80"),
        ("sm_90a", "sm_90 GPUs (H100, H200) fall back to the sm_90 code, where"),
        ("sm_90", "sm_90 GPUs (H100, H200) fall back to PTX JIT from compute_80"),
        ("compute_80", "sm_100, sm_103, sm_120, sm_121 and future GPUs"),
        (
            "sm_80,sm_86,compute_80",
            "sm_80, sm_86, sm_89, sm_100, sm_103, sm_120, sm_121 and future",
        ),
    ],
)
def test_drop_arch_tradeoff_names_gpus_and_fallback(archs, expected):
    assert str(
        cubinsize.whatif(get_build_path("mixed.fatbin"), drop_arch=archs).price[0]
    ).startswith(expected)


def test_short_tradeoff_compares_driver_versions_numerically():
    tradeoffs = [
        GpuTradeoff(gpu, "", False, [], [], [], 1, 0, 0, [], driver)
        for gpu, driver in (("sm_50", "9.2"), ("sm_75", "10.0"), ("sm_80", None))
    ]
    assert format_short_tradeoff(tradeoffs).endswith("by a 10.0 driver")
