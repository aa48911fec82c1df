"""The driver model against a real GPU: testdata/gpus/driver.json records an H200's results."""

import json
from functools import cache

import pytest

import cubinsize
from cubinsize.driver.choice import DriverModel
from cubinsize.driver.generations import FUTURE, Gpu, list_gpus_for_archs, parse_gpu
from cubinsize.driver.losses import compute_fallbacks
from cubinsize.driver.support import compute_gpu_support
from cubinsize.model.rows import NONE, BodyKind
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA

RECORDED_RESULTS = json.loads((TESTDATA / "gpus" / "driver.json").read_text())
H200, H200_DRIVER_VERSION = Gpu(90), (13, 0)
NO_IMAGE_ERRORS = {
    "cudaErrorNoKernelImageForDevice",
    "cudaErrorSymbolNotFound",  # with -rdc
    "cudaErrorInvalidSource",  # the driver's own link failed
    "cudaErrorUnsupportedPtxVersion",
}
# With one host stub for both fatbins, whichever was linked first serves both launches.
LINK_ORDER_DEPENDENT_BUILDS = {"twin-false-80-90", "twin-false-90-80"}


def get_gpu_build_path(name):
    return TESTDATA / "gpus" / "built" / (name if "." in name else f"{name}.so")


@cache
def load_driver_model(name):
    return DriverModel(cubinsize.measure(get_gpu_build_path(name)))


def classify_recorded_launch(error, target, error_without_jit):
    if error in NO_IMAGE_ERRORS:
        return "no image", False
    assert error in ("cudaSuccess", "cudaErrorLaunchFailure")
    outcome = "traps" if error != "cudaSuccess" else "runs" if target else "does nothing"
    return outcome, error_without_jit == "cudaErrorJitCompilationDisabled"


def predict_launches(driver):
    """Yield each slot's kernel name and outcome, in link order."""
    selection, requirement = driver.select_images(H200), compute_gpu_support(driver, H200).driver
    outcomes = {
        BodyKind.NONTRIVIAL: "runs",
        BodyKind.NO_OP: "does nothing",
        BodyKind.TRAPS: "traps",
    }
    for slot in driver.is_analyzed.nonzero()[0]:
        name = driver.get_kernel_names([slot])[0].partition("(")[0].partition("<")[0].split()[-1]
        if selection.row[slot] == NONE or requirement.version > H200_DRIVER_VERSION:
            yield name, ("no image", False)
        else:
            body = driver.snapshot.rows.body[selection.row[slot]]
            yield name, (outcomes[body], bool(selection.is_jit[slot]))


@pytest.mark.parametrize(
    "name", sorted(RECORDED_RESULTS["launches"].keys() - LINK_ORDER_DEPENDENT_BUILDS)
)
def test_predicted_launches_match_gpu_recording(name):
    outcomes = {}
    for kernel_name, outcome in predict_launches(load_driver_model(name)):
        outcomes[f"{kernel_name}_again" if kernel_name in outcomes else kernel_name] = outcome
    assert outcomes == {
        kernel_name: classify_recorded_launch(*row)
        for kernel_name, row in RECORDED_RESULTS["launches"][name].items()
    }


@pytest.mark.parametrize("name", [name for name in RECORDED_RESULTS["launches"] if "+" in name])
def test_selected_image_matches_gpu_recording(name):
    driver = load_driver_model(name)
    [slot] = [
        index
        for index in range(len(driver.function))
        if "everywhere" in driver.get_kernel_names([index])[0]
    ]
    row = driver.select_images(H200).row[slot]
    arch = driver.snapshot.images[driver.snapshot.rows.image[row]].arch if row != NONE else "_"
    targets = {0: "", 800: "80", 890: "89", 900: "90", 901: "90a"}
    assert arch.partition("_")[2] == targets[RECORDED_RESULTS["launches"][name]["everywhere"][1]]


@pytest.mark.parametrize("name", sorted(LINK_ORDER_DEPENDENT_BUILDS))
def test_link_order_dependent_kernel_counts_as_missing(name):
    assert compute_gpu_support(load_driver_model(name), H200).status == "partial"


@pytest.mark.parametrize(
    ("arch", "gpus"),
    [  # as in the CUDA Programming Guide, on binary, PTX and family compatibility
        ("sm_80", [80, 86, 89]),
        ("sm_86", [86, 89]),
        ("sm_87", [87]),
        ("sm_88", [88]),  # nvlink 13.0 takes it for no other GPU, and nothing else for it
        ("sm_101", [110]),  # renumbered
        ("sm_100a", [100]),
        ("sm_100f", [100, 103]),
        ("compute_100f", [100, 103]),
        ("compute_120a", [120]),
        ("compute_103", [103, 110, 120, 121, FUTURE.capability]),
        ("lto_80", []),
    ],
)
def test_architecture_is_loadable_on_compatible_gpus(arch, gpus):
    all_gpus = list_gpus_for_archs(["sm_87", "sm_88", "sm_101"])
    assert [gpu.capability for gpu in all_gpus if gpu.get_image_priority(arch) >= 0] == gpus


def test_unknown_future_architecture_adds_gpu():
    driver = DriverModel(
        make_snapshot(make_kernel("k()", arch="sm_130f"), make_kernel("k()", arch="sm_134"))
    )
    statuses = {gpu.name: compute_gpu_support(driver, gpu).status for gpu in driver.list_gpus()}
    assert [name for name in statuses if statuses[name] == "native"] == ["sm_130", "sm_134"]


def test_kernel_absent_from_selected_image_is_missing():
    driver = DriverModel(
        make_snapshot(
            *(make_kernel(name, arch="sm_80") for name in ("a()", "b()")),
            make_kernel("a()", arch="sm_86"),
        )
    )
    assert driver.get_kernel_names(compute_gpu_support(driver, Gpu(86)).missing) == ["b()"]


def test_precompiled_images_are_analyzed_together_without_other_code():
    cubins = [
        make_kernel("k()", arch=arch, file=f"{arch}.cubin", image={"is_application_loaded": True})
        for arch in ("sm_80", "sm_90")
    ]
    driver = DriverModel(make_snapshot(*cubins))
    statuses = [compute_gpu_support(driver, Gpu(capability)).status for capability in (75, 86, 90)]
    assert statuses == ["none", "native", "native"]


@pytest.mark.parametrize(
    ("arch", "image", "expected"),
    [  # NVIDIA's CUDA Compatibility guide, the PTX manual's release history, and the nvcc manual
        ("sm_80", {"toolkit": "12.8"}, ((12, 0), "toolkit")),
        ("sm_80", {"toolkit": "10.2"}, ((10, 2), "toolkit")),
        ("sm_80", {"toolkit": "12.8", "codec": "zstd"}, ((12, 4), "zstd")),
        ("sm_80", {"toolkit": "13.2", "codec": "zstd"}, ((13, 0), "toolkit")),
        ("sm_89", {"toolkit": "11.8"}, ((11, 8), "arch")),
        ("compute_80", {"ptx_version": "7.8"}, ((11, 8), "ptx")),
        ("compute_80", {"ptx_version": "8.7"}, ((12, 8), "ptx")),
        ("compute_80", {"ptx_version": None}, None),
    ],
)
def test_required_driver_matches_nvidia_documentation(arch, image, expected):
    driver = DriverModel(make_snapshot(make_kernel("k()", arch=arch, image=image)))
    assert compute_gpu_support(driver, Gpu(89)).driver == expected


def test_fallback_reports_loss_of_kernel_already_missing_in_another_fatbin():
    driver = load_driver_model("twin-true-80-90")
    dropped = [index for index, image in enumerate(driver.snapshot.images) if image.arch == "sm_90"]
    [fallback] = compute_fallbacks(driver, dropped, driver.list_gpus())
    assert (fallback.gpu, len(fallback.missing), fallback.has_code) == (H200, 1, False)


def test_parse_gpu_accepts_capabilities_and_rejects_other_names():
    assert [*map(parse_gpu, ("sm_90", "9.0", "90", "Future"))] == [H200, H200, H200, FUTURE]
    assert [parse_gpu(name).name for name in ("h100", "RTX 4090")] == ["sm_90", "sm_89"]
    for text in ("sm_90a", "compute_90", "RTX 4000", "9"):
        with pytest.raises(cubinsize.UsageError, match="no GPU; write it like sm_90"):
            parse_gpu(text)
