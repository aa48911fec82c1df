"""The causes of a package's change: which they are, and that they sum to it."""

import gzip
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from tests.builder import INSTRUCTION_BYTES, TABLE_BYTES, make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library
from tests.host.test_parts import HOST
from tests.samples import make_tar, make_zip

VARIANTS = ["base", "head-dim", "compressed", "compressed-unroll", "debug", "rdc", "arch", "ptx"]
NOISE = random.Random(1).randbytes(20_000)


def make_members(variant="base", **others):
    return {"app/libattention.so": get_library(variant).read_bytes(), **others}


def get_causes_by_id(old, new):
    return {cause.id: cause for cause in cubinsize.diff(old, new).causes}


def make_tarball(files):
    return gzip.compress(make_tar(files), mtime=0)


def make_stored_zip(files):
    return make_zip(files, zipfile.ZIP_STORED)


packages = st.tuples(
    st.sampled_from([make_zip, make_stored_zip, make_tarball]),
    st.sampled_from(VARIANTS),
    st.sampled_from([None, HOST / "libtool.so", HOST / "libscale.so", HOST / "tool.cpp"]),
)


@given(packages, packages)
def test_causes_sum_to_package_and_file_deltas(old, new):
    old, new = (
        make_package(make_members(variant, **({"app/extra": extra.read_bytes()} if extra else {})))
        for make_package, variant, extra in (old, new)
    )
    diff = cubinsize.diff(old, new)
    assert sum(cause.package_bytes for cause in diff.causes) == len(new) - len(old)
    for name in ("file_bytes", "bytes"):
        assert sum(getattr(cause, name) for cause in diff.causes) == diff.totals[name].delta


def test_file_without_device_code_is_a_cause():
    old, new = make_zip(make_members()), make_zip(make_members(weights=NOISE))
    (cause,) = cubinsize.diff(old, new).causes
    assert (cause.id, cause.package_bytes) == ("other-files", len(new) - len(old))
    assert (cause.file_bytes, cause.package_bytes_is_estimate) == (0, False)
    assert [(file.name[-7:], file.status) for file in cause.facts.files] == [("weights", "added")]


def test_host_debug_data_and_symbols_are_causes():
    old, new = HOST / "libscale-stripped.so", HOST / "libscale.so"
    causes = get_causes_by_id(old, new)
    growth = new.stat().st_size - old.stat().st_size
    assert next(iter(causes)) == "host-debug"
    assert 0 <= growth - causes["host-debug"].file_bytes - causes["host-symbols"].file_bytes < 300
    assert {cause.package_bytes for cause in causes.values()} == {None}
    in_wheel = get_causes_by_id(*(make_zip({"lib.so": path.read_bytes()}) for path in (old, new)))
    assert in_wheel["host-debug"].package_bytes_is_estimate


def test_changed_zip_method_is_a_compression_cause():
    files = make_members(text=b"print(1)\n" * 1000)
    (cause,) = cubinsize.diff(make_stored_zip(files), make_zip(files)).causes
    assert cause.id == "compression"
    assert (cause.facts.setting.name, cause.facts.setting.new) == (
        "package compression",
        "stronger",
    )
    assert cause.package_bytes == len(make_zip(files)) - len(make_stored_zip(files))


def test_package_of_format_1_snapshot_is_not_compared():
    directory = TESTDATA / "snapshots"
    diff = cubinsize.diff(directory / "format-1.snapshot", directory / "app.whl")
    assert not diff.causes


def make_compressed_kernel(name, size, source, ratio, codec="zstd"):
    compressed_size = round((size * INSTRUCTION_BYTES + TABLE_BYTES) * ratio)
    return make_kernel(
        name, size, source=source, image={"codec": codec, "stored_bytes": compressed_size}
    )


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_compression_cause_covers_all_code(codec):
    """Every image compresses to 30% instead of 20%, and only a small one is unchanged."""
    old = make_snapshot(
        make_compressed_kernel("same()", 1000, "a.cu", 0.2),
        make_compressed_kernel("went()", 50_000, "b.cu", 0.2),
    )
    new = make_snapshot(
        make_compressed_kernel("same()", 1000, "a.cu", 0.3, codec),
        make_compressed_kernel("came()", 90_000, "c.cu", 0.3, codec),
    )
    all_code = 91_000 * INSTRUCTION_BYTES
    assert get_causes_by_id(old, new)["compression"].file_bytes == pytest.approx(
        0.1 * all_code, rel=0.01
    )
    assert get_causes_by_id(new, old)["compression"].file_bytes == pytest.approx(
        -0.1 * all_code, rel=0.01
    )


def test_unpaired_kernels_of_one_template_are_netted():
    old = [make_kernel(f"k<{n}>()", 1000, source="a.cu") for n in range(10)]
    new = [make_kernel(f"ns::k<{n}>()", 1010, source="b.cu") for n in range(20, 30)]
    causes = get_causes_by_id(make_snapshot(*old, make_kernel("gone()", 500)), make_snapshot(*new))
    assert list(causes) == ["removed-kernels", "new-kernels"]
    assert causes["new-kernels"].bytes == 10 * 10 * INSTRUCTION_BYTES
    assert (causes["new-kernels"].facts.kernels, causes["new-kernels"].facts.netted) == (10, 10)


@pytest.mark.parametrize(
    ("size", "columns", "setting"),
    [
        (104, {}, "-rdc"),
        (600, {}, None),
        (104, {"parameter_bytes": 8}, None),
        (600, {"calls_indirectly": True}, "-rdc"),
    ],
)
def test_rdc_explains_only_plausible_changes(size, columns, setting):
    new = make_snapshot(make_kernel("k()", size, image={"is_linked": True}, **columns))
    diff = cubinsize.diff(make_snapshot(make_kernel("k()", 100)), new)
    assert [change.setting for change in diff.kernels] == [setting]
    assert ("changed-kernels" in [cause.id for cause in diff.causes]) == (setting is None)
    assert "-rdc" in [changed_setting.name for changed_setting in diff.settings]


def test_added_library_is_the_only_cause():
    old = make_members()
    new = make_members(**{"app/libnew.so": get_library("head-dim").read_bytes()})
    libraries, *others = cubinsize.diff(make_zip(old), make_zip(new)).causes
    assert (libraries.id, libraries.file_bytes) == ("libraries", len(new["app/libnew.so"]))
    assert [name[-9:] for name in libraries.facts.added_libraries] == ["libnew.so"]
    assert [cause.id for cause in others] == ["other-files"]  # the zip's headers
    removed = cubinsize.diff(make_zip(new), make_zip(old)).causes[0]
    assert (removed.id, removed.package_bytes) == ("libraries", -libraries.package_bytes)


def test_builds_of_one_library_for_several_toolkits_are_not_renames():
    def make_builds(*versions):
        return make_snapshot(
            *(make_kernel("k()", file=f"libk_cuda{version}.so") for version in versions)
        )

    facts = get_causes_by_id(make_builds(121, 128), make_builds(128, 134, 135))["libraries"].facts
    assert facts.added_libraries == ["libk_cuda134.so", "libk_cuda135.so"]
    assert facts.removed_libraries == ["libk_cuda121.so"]


def test_kernel_that_moves_to_a_new_library_adds_no_code():
    old = make_snapshot(make_kernel("a()"), make_kernel("b()", 5000))
    new = make_snapshot(make_kernel("a()"), make_kernel("b()", 5000, file="libb.so"))
    assert get_causes_by_id(old, new)["libraries"].bytes == TABLE_BYTES


def test_new_object_file_is_explained_by_its_kernels():
    old = make_kernel("a()", file="a.o")
    causes = get_causes_by_id(
        make_snapshot(old), make_snapshot(old, make_kernel("b()", file="b.o"))
    )
    assert next(iter(causes)) == "new-kernels"


def test_estimate_does_not_exceed_uncompressed_size():
    """One more instruction, and an image that compresses much worse."""
    old = make_snapshot(make_compressed_kernel("k()", 1000, "a.cu", 0.2))
    new = make_snapshot(make_compressed_kernel("k()", 1001, "a.cu", 0.4))
    causes = get_causes_by_id(old, new)
    assert causes["changed-kernels"].file_bytes == INSTRUCTION_BYTES
    growth = new.images[0].stored_bytes - old.images[0].stored_bytes
    assert causes["compression-ratio"].file_bytes == growth - INSTRUCTION_BYTES


def test_variable_in_ptx_is_global_data():
    header, kernel = ".version 8.0\n.target sm_80\n", ".visible .entry {}()\n{{\nret;\n}}\n"
    table = f".global .b8 table[3000] = {{{', '.join('1' * 3000)}}};\n"
    old = {"a.o": header + kernel.format("first")}
    new = old | {"b.o": header + table + kernel.format("second")}
    causes = get_causes_by_id(
        *(make_zip({name: text.encode() for name, text in files.items()}) for files in (old, new))
    )
    assert causes["new-kernels"].bytes == causes["new-kernels"].facts.costliest[0].bytes
    assert causes["other"].facts.data_bytes > len(table)


def make_toolkit_upgrade():
    """Return a diff in which the toolkit changed 30 kernels, and an edit added FP64 to another."""

    def make_build(toolkit, size, fp64):
        image = {"toolkit": toolkit}
        kernels = (make_kernel(f"k{index}()", size, image=image) for index in range(30))
        return make_snapshot(
            *kernels, make_kernel("edited()", size, fp64_instructions=fp64, image=image)
        )

    return cubinsize.diff(make_build("12.9", 100, 0), make_build("13.0", 110, 4))


def test_toolkit_explains_changes_except_first_fp64():
    result = make_toolkit_upgrade()
    assert [change.kernel for change in result.kernels if not change.is_compiler_change] == [
        "edited()"
    ]
    assert (result.causes[0].facts.compiler_changes, result.causes[0].facts.kernels) == (30, 31)
