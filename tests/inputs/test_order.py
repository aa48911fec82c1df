"""Large zip members are decompressed first, which must not affect any result."""

import zipfile

import cubinsize
from cubinsize.inputs import packages
from tests.conftest import TESTDATA, get_library


def test_snapshot_is_independent_of_decompression_order(tmp_path, monkeypatch):
    members = {
        "app/rdc.so": TESTDATA / "findings/librdc.so",
        "app/build.sh": TESTDATA / "attention/build.sh",
        "app/sources.a": TESTDATA / "names/libsources.a",
        "app/large.so": get_library("debug"),
    }
    wheel = tmp_path / "app.whl"
    with zipfile.ZipFile(wheel, "w") as package:
        for name, path in members.items():
            package.write(path, name)

    def save_with_size_class(size_class_bytes):
        monkeypatch.setattr(packages, "_SIZE_CLASS_BYTES", size_class_bytes)
        with wheel.open("rb") as file:
            order = [member.name for member in packages.iter_zip_members(file, None)]
        cubinsize.save_snapshot(wheel, tmp_path / "saved")
        return order, (tmp_path / "saved").read_bytes()

    (as_stored, expected), (by_size, actual) = (
        save_with_size_class(1 << 30),
        save_with_size_class(1),
    )
    assert as_stored == [*members]
    assert by_size == sorted(members, key=lambda name: -members[name].stat().st_size) != as_stored
    assert actual == expected
