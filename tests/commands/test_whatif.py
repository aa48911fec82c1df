"""Predictions compared with real rebuilds: see testdata/attention/ and testdata/whatif/build.sh."""

import csv
import io
import struct
import tarfile
import zipfile

import pytest
import zstandard

import cubinsize
from cubinsize.commands.whatif import command
from tests.conftest import TESTDATA, get_library

HEAD_DIM_128 = "attention_kernel<*, 128,"


def get_build_path(name):
    return TESTDATA / "whatif" / name if "." in name else get_library(name)


def get_build_size(name):
    return get_build_path(name).stat().st_size


def make_wheel(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as package:
        for name, source in members.items():
            package.write(source, name)
        package.writestr("demo/__init__.py", "")
    return path


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("arch", {"drop_arch": "sm_75"}, "base"),
        ("ptx", {"drop_arch": "compute_90"}, "base"),
        ("lineinfo", {"strip_debug": True}, "base"),
        ("base", {"compress": "balance"}, "compressed"),
        ("compressed", {"compress": "none"}, "base"),
        ("arch", {"drop_arch": "75", "compress": "balance"}, "compressed"),
        ("lineinfo", {"strip_debug": True, "compress": "balance"}, "compressed"),
        ("none.fatbin", {"compress": "speed"}, "speed.fatbin"),
        ("none.fatbin", {"compress": "size"}, "size.fatbin"),
        ("speed.fatbin", {"compress": "balance"}, "balance.fatbin"),
        ("balance.fatbin", {"compress": "size"}, "size.fatbin"),
        ("size.fatbin", {"compress": "balance"}, "balance.fatbin"),
        ("size.fatbin", {"compress": "none"}, "none.fatbin"),
        ("13.5-balance.fatbin", {"compress": "speed"}, "13.5-speed.fatbin"),
    ],
)
def test_prediction_equals_rebuilt_size(before, change, after):
    result = cubinsize.whatif(get_build_path(before), **change)
    assert (result.file_bytes.old, result.file_bytes.new) == (
        get_build_size(before),
        get_build_size(after),
    )
    assert result.exact


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("base", {"compress": "size"}, "size.so"),
        ("base", {"compress": "speed"}, "speed.so"),
        ("lld.so", {"compress": "size"}, "lld-size.so"),  # lld does not pad to pages
        ("size-lineinfo.fatbin", {"strip_debug": True}, "size.fatbin"),
        ("speed-lineinfo.fatbin", {"strip_debug": True}, "speed.fatbin"),
        ("balance-head-dim.fatbin", {"drop": HEAD_DIM_128}, "balance.fatbin"),
        ("concat-arch.fatbin", {"drop_arch": "sm_75"}, "concat.fatbin"),
    ],
)
def test_prediction_is_within_one_percent_of_rebuilt_size(before, change, after):
    result = cubinsize.whatif(get_build_path(before), **change)
    assert result.file_bytes.new == pytest.approx(get_build_size(after), rel=0.01)
    assert result.exact == ("drop" not in change)  # a kernel's host bytes are estimated


def test_prediction_moves_by_page_multiples_when_segment_padding_is_small():
    data = bytearray(get_library("arch").read_bytes())
    first, second = 64, 64 + 56  # the program headers of the two loaded segments
    (next_offset,) = struct.unpack_from("<Q", data, second + 8)
    struct.pack_into("<Q", data, first + 32, next_offset - 8)
    assert cubinsize.whatif(data, drop_arch="sm_75").file_bytes.saving % 4096 == 0


def test_prediction_for_cuda_12_lz4_is_close_estimate():
    result = cubinsize.whatif(get_build_path("12.4-head-dim.fatbin"), drop=HEAD_DIM_128)
    assert result.file_bytes.new == pytest.approx(get_build_size("12.4.fatbin"), rel=0.03)
    assert not result.exact


def test_drop_also_removes_host_stubs():
    result = cubinsize.whatif(get_library("head-dim"), drop=HEAD_DIM_128)
    assert result.file_bytes.new == pytest.approx(get_build_size("base"), abs=100)  # it is one page
    assert result.cost == "kernels"


def test_drop_also_removes_kernel_from_relocatable_image():
    images = [image for image in cubinsize.measure(get_library("rdc")).images if image.arch]
    result = cubinsize.whatif(get_library("rdc"), drop="*", compress="none")
    # Each image keeps under 4 kB of headers and notes, and there are tens of kB in each.
    host_bytes = get_build_size("rdc") - sum(image.stored_bytes for image in images)
    assert any(image.is_retained_link_input for image in images)
    assert result.file_bytes.new < host_bytes + 4096 * (len(images) + 1)


def test_strip_debug_predicts_no_size_for_device_debug_build():
    result = cubinsize.whatif(get_library("debug"), strip_debug=True, compress="size")
    assert (result.file_bytes.new, result.files, result.exact) == (None, [], False)


def recompress_fatbin(name, level):
    """Return the single-image zstd fatbin `name`, recompressed at `level`."""
    data = get_build_path(name).read_bytes()
    (header_size,), (size,) = struct.unpack_from("<I", data, 20), struct.unpack_from("<I", data, 32)
    image = zstandard.compress(zstandard.decompress(data[16 + header_size :][:size]), level)
    padded = image + bytes(-len(image) % 8)
    header = bytearray(data[16 : 16 + header_size])
    struct.pack_into("<QI", header, 8, len(padded), len(image))
    return data[:8] + struct.pack("<Q", header_size + len(padded)) + header + padded


def test_prediction_is_inexact_for_unknown_compression_level():
    result = cubinsize.whatif(recompress_fatbin("13.5-balance.fatbin", 14), drop="clear_kernel")
    assert not result.exact
    assert 0 < result.file_bytes.saving < 0.1 * result.file_bytes.old  # one kernel of 18


def test_compression_level_is_detected_per_fatbin():
    concatenated = (
        get_build_path("balance.fatbin").read_bytes() + get_build_path("size.fatbin").read_bytes()
    )
    for mode in ("balance", "size"):
        assert cubinsize.whatif(concatenated, compress=mode).file_bytes.new == 2 * get_build_size(
            f"{mode}.fatbin"
        )


def test_compress_is_inexact_for_unreadable_ir():
    result = cubinsize.whatif(get_build_path("lto.fatbin"), compress="size")
    assert not result.exact
    assert cubinsize.whatif(get_build_path("lto.fatbin"), drop_arch="lto_90").exact


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("arch", {"drop_arch": "sm_75"}, "base"),
        ("base", {"compress": "size"}, "size.so"),
        ("base", {"compress": "speed"}, "speed.so"),
        ("compressed", {"compress": "none"}, "base"),
        ("lineinfo", {"strip_debug": True}, "base"),
    ],
)
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_package_prediction_matches_rebuilt_wheel(tmp_path, before, change, after, method):
    old = make_wheel(tmp_path / "old.whl", {"demo/lib.so": get_build_path(before)}, method)
    new = make_wheel(tmp_path / "new.whl", {"demo/lib.so": get_build_path(after)}, method)
    predicted = cubinsize.whatif(old, **change).package_bytes
    assert predicted.old == old.stat().st_size
    assert predicted.new == pytest.approx(new.stat().st_size, rel=0.03)


def test_compress_can_shrink_file_and_grow_wheel(tmp_path):
    old = make_wheel(tmp_path / "old.whl", {"demo/lib.so": get_library()})
    new = make_wheel(tmp_path / "new.whl", {"demo/lib.so": get_build_path("speed.so")})
    assert new.stat().st_size > old.stat().st_size
    result = cubinsize.whatif(old, compress="speed")
    assert result.package_bytes.saving < 0 < result.file_bytes.saving


def make_tarball(path, library):
    with tarfile.open(path, f"w:{path.suffix[1:].replace('tar', '')}") as package:
        package.add(library, "lib.so")
    return path


@pytest.mark.parametrize("suffix", ["tar.gz", "tar.xz", "tar.bz2", "tar.zst"])
def test_package_prediction_matches_rebuilt_tarball(tmp_path, suffix):
    old = make_tarball(tmp_path / f"old.{suffix}", get_library("arch"))
    new = make_tarball(tmp_path / f"new.{suffix}", get_library("base"))
    predicted = cubinsize.whatif(old, drop_arch="sm_75").package_bytes
    assert predicted.new == pytest.approx(new.stat().st_size, rel=0.05)


def test_package_size_is_not_predicted_for_unknown_codec(tmp_path):
    path = make_tarball(tmp_path / "demo.tar.xz", get_library("arch")).rename(tmp_path / "demo")
    result = cubinsize.whatif(path, drop_arch="sm_75")
    assert (result.file_bytes.new, result.package_bytes.new) == (get_build_size("base"), None)


def test_result_lists_only_changed_files(cli, tmp_path):
    wheel = make_wheel(tmp_path / "demo.whl", {"a.so": get_library("arch"), "b.so": get_library()})
    output = cli("whatif", wheel, "--drop-arch", "sm_75", "--format", "json").json
    old, new = get_build_size("arch"), get_build_size("base")
    assert output["files"] == [{"file": "demo.whl/a.so", "old": old, "new": new}]
    assert output["file_bytes"] == {"old": old + new, "new": 2 * new, "low": None, "high": None}


def test_static_archive_is_reported_as_one_file(tmp_path):
    def make_archive(name):
        data = get_build_path(name).read_bytes()
        return b"!<arch>\n" + f"{'kernels.o/':<48}{len(data):<10}`\n".encode() + data

    (tmp_path / "demo.a").write_bytes(make_archive("none.fatbin"))
    wheel = make_wheel(tmp_path / "demo.whl", {"demo.a": tmp_path / "demo.a"})
    result = cubinsize.whatif(wheel, compress="size")
    (file,) = result.files
    assert (file.file, file.new) == ("demo.whl/demo.a", len(make_archive("size.fatbin")))
    assert result.package_bytes.saving > 0


@pytest.mark.parametrize(
    ("archs", "expected_fallbacks"),
    [
        ("sm_86", {"sm_86": ["sm_80"], "sm_89": ["sm_80"]}),
        ("sm_80", {"sm_80": ["compute_80"]}),
        ("sm_90a", {"sm_90": ["sm_90"]}),
        ("sm_90", {"sm_90": ["compute_80"]}),
        ("compute_80", {gpu: [] for gpu in ("sm_100", "sm_103", "sm_120", "sm_121", "future")}),
    ],
)
def test_drop_arch_reports_fallback_per_gpu(archs, expected_fallbacks):
    result = cubinsize.whatif(get_build_path("mixed.fatbin"), drop_arch=archs)
    assert {tradeoff.gpu: tradeoff.archs for tradeoff in result.gpus} == expected_fallbacks


def test_drop_arch_reports_missing_kernels_when_one_fatbin_has_no_fallback():
    result = cubinsize.whatif(get_build_path("mixed.fatbin"), get_library(), drop_arch="sm_90")
    (tradeoff,) = result.gpus
    assert (tradeoff.gpu, len(tradeoff.missing), tradeoff.loses_all) == ("sm_90", 18, False)


def test_compress_skips_images_of_toolkits_without_compress_mode():
    concatenated = (
        get_build_path("12.4.fatbin").read_bytes() + get_build_path("none.fatbin").read_bytes()
    )
    result = cubinsize.whatif(concatenated, compress="size")
    assert result.file_bytes.new == get_build_size("12.4.fatbin") + get_build_size("size.fatbin")
    assert result.cost == "time"  # CUDA 13 needs a newer driver than zstd does
    assert all(offer.change.compress != "size" for offer in get_menu(get_build_path("12.4.fatbin")))


def get_menu(path):
    return cubinsize.whatif(path).menu


def test_menu_is_sorted_by_cost_and_matches_individual_predictions():
    menu = get_menu(get_library("lineinfo"))
    requests = [
        {key: value for key, value in vars(offer.change).items() if value} for offer in menu
    ]
    assert [*zip(requests, (offer.cost for offer in menu), strict=True)] == [
        ({"strip_debug": True}, "nothing"),
        ({"compress": "size"}, "time"),
        ({"compress": "balance"}, "time"),
        ({"compress": "speed"}, "time"),
        ({"drop_arch": ("sm_90",)}, "gpu"),
        ({"drop_arch": ("sm_80",)}, "gpu"),
    ]
    assert menu == [cubinsize.whatif(get_library("lineinfo"), **change) for change in requests]
    assert all(offer.flags for offer in menu)
    assert all(offer.price for offer in menu)


def test_menu_omits_inapplicable_changes(cli):
    rows = list(
        csv.DictReader(
            io.StringIO(cli("whatif", get_build_path("size.so"), "--format", "csv").stdout)
        )
    )
    assert sorted(row["drop_arch"] for row in rows) == ["sm_80", "sm_90"]
    output = cli("whatif", get_build_path("13.5-balance.fatbin"), "--format", "json").json
    assert [offer["change"]["compress"] for offer in output["menu"]] == ["size"]
    assert output["file_bytes"]["old"] == output["file_bytes"]["new"]


def test_prediction_is_sampled_over_cpu_budget_unless_exact(cli, tmp_path, monkeypatch):
    pairs = {"base": "size.so", "none.fatbin": "size.fatbin", "lld.so": "lld-size.so"}
    members = {f"{copy}/{name}": get_build_path(name) for copy in range(10) for name in pairs}
    wheel = make_wheel(tmp_path / "demo.whl", members)
    monkeypatch.setattr(command, "CPU_BUDGET_SECONDS", 0.3)
    arguments = ("whatif", wheel, "--compress", "size", "--format", "json")

    sampled, full = cli(*arguments, "-j", 1).json, cli(*arguments, "--exact", "-j", 1).json
    assert full["exact"]
    assert full["file_bytes"]["new"] == pytest.approx(
        10 * sum(map(get_build_size, pairs.values())), 0.01
    )
    assert not sampled["exact"]
    assert (
        sampled["file_bytes"]["low"] <= full["file_bytes"]["new"] <= sampled["file_bytes"]["high"]
    )
    # The package saving is small, so the sample's error bound exceeds half of it.
    assert (sampled["package_bytes"]["new"], sampled["package_bytes"]["high"]) == (None, None)
    assert "too small to tell" in sampled["notes"][0]
    assert cli(*arguments, "-j", 2).json == sampled
    assert "±" in cli(*arguments[:4], "-j", 1).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--drop-arch", "sm_80,sm_75"], "no code for sm_75; the input has sm_80 and sm_90"),
        (["--drop-arch", "hopper"], "is not an architecture"),
        (["--drop", "clear", "--drop", "atention_kernel"], "no kernel matches 'atention_kernel'"),
        (["--drop", ""], "empty pattern"),
        (["--concat", "--compress", "none"], "--concat cannot be combined"),
        (["--compress", "best"], "the modes are none, speed, balance, size"),
    ],
)
def test_whatif_rejects_invalid_change(cli, options, cause):
    outcome = cli("whatif", get_library(), *options)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert cause in outcome.stderr


def test_whatif_rejects_snapshot_input(cli, tmp_path):
    cubinsize.save_snapshot(cubinsize.measure(get_library()), tmp_path / "saved")
    assert "a snapshot, which contains no code" in cli("whatif", tmp_path / "saved").stderr


def test_whatif_does_not_modify_input(cli, tmp_path):
    copy = tmp_path / "lib.so"
    copy.write_bytes(get_library().read_bytes())
    assert cli("whatif", copy, "--drop", "attention", "--compress", "speed").exit_code == 0
    assert cli("whatif", copy, "-o", copy).exit_code == 2
    assert list(tmp_path.iterdir()) == [copy]
    assert copy.read_bytes() == get_library().read_bytes()


def test_fit_rejects_percentage():
    with pytest.raises(cubinsize.UsageError, match="--fit '10%' is not a size"):
        cubinsize.whatif(get_library(), fit="10%")
