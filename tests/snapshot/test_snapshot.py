"""Saving and loading of snapshots, including untrusted ones."""

from dataclasses import replace

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.constants import GROUP_KEYS
from cubinsize.snapshot.store import STORED_COLUMNS
from tests.conftest import ROOT, TESTDATA, get_library, get_snapshot

FIRST_LINE = b"cubinsize snapshot 2\n"


@pytest.fixture(scope="module")
def snapshot_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("snapshot") / "saved.snapshot"
    cubinsize.save_snapshot(
        cubinsize.measure(TESTDATA / "findings/librdc.so", get_library("ptx")), path
    )
    return path.read_bytes()


def decode_document(data):
    return msgspec.msgpack.decode(zstandard.decompress(data.removeprefix(FIRST_LINE)))


def encode_document(document):
    return FIRST_LINE + zstandard.compress(msgspec.msgpack.encode(document))


@pytest.mark.parametrize(
    "path",
    [
        get_library("debug"),
        get_library("ptx"),
        TESTDATA / "findings/librdc.so",
        TESTDATA / "names/libsources.a",
    ],
)
def test_snapshot_report_equals_binary_report(cli, tmp_path, path):
    assert cli("snapshot", path, "-o", tmp_path / "s").exit_code == 0
    for options in (
        [],
        ["--findings"],
        ["--findings", "--by", ",".join(GROUP_KEYS), "--format", "json"],
    ):
        assert cli("report", tmp_path / "s", *options) == cli("report", path, *options)
    assert cli("diff", tmp_path / "s", path, "--format", "json").json["causes"] == []


def test_saving_is_deterministic(cli, tmp_path):
    cli("snapshot", get_library(), "-o", tmp_path / "a")
    cli("snapshot", get_library(), "-o", tmp_path / "b", "--jobs", 1)
    cli("snapshot", tmp_path / "a", "-o", tmp_path / "c")
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_snapshots_and_binaries_can_be_mixed(cli, tmp_path):
    other = TESTDATA / "findings/librdc.so"
    cli("snapshot", other, "-o", tmp_path / "s")
    for options in (["--findings"], ["--by", "file,source,kernel", "--format", "csv"]):
        mixed, plain = (
            cli("report", first, get_library(), *options) for first in (tmp_path / "s", other)
        )
        assert sorted(mixed.stdout.splitlines()) == sorted(plain.stdout.splitlines())


def test_format_1_snapshot_loads_without_loss(monkeypatch):
    """testdata/snapshots/format-1.snapshot is never written again."""
    monkeypatch.chdir(ROOT)
    old = cubinsize.load_snapshot("testdata/snapshots/format-1.snapshot")
    new = cubinsize.measure("testdata/snapshots/app.whl")
    by = [key for key in GROUP_KEYS if key != "category"]
    for report in (cubinsize.report(old), cubinsize.report(new)):
        assert report.totals.kernels == 18 + 3
        assert report.totals.package_bytes == (TESTDATA / "snapshots/app.whl").stat().st_size
    rows = [
        [
            replace(row, fingerprint=None, max_threads=None)
            for row in cubinsize.report(source, by=by).rows
        ]
        for source in (old, new)
    ]
    assert rows[0] == rows[1]
    assert not cubinsize.diff(old, new).kernels


def test_format_2_snapshot_loads_without_loss(monkeypatch):
    """testdata/snapshots/format-2.snapshot is never written again."""
    monkeypatch.chdir(ROOT)
    old = cubinsize.load_snapshot("testdata/snapshots/format-2.snapshot")
    new = cubinsize.measure("testdata/snapshots/app.whl", source_roots="testdata/attention")
    assert (old.label, str(old.date), old.commit) == ("0.2.0", "2027-01-02", "0123abc")
    assert old.definitions == new.definitions != ()
    assert (old.rows.mix == new.rows.mix).all()
    assert (old.rows.launch == new.rows.launch).all()
    before, after = (
        cubinsize.report(source, by=GROUP_KEYS, sort="fp64_instructions") for source in (old, new)
    )
    assert (before.rows, before.parts) == (after.rows, after.parts)
    assert before.totals.kernels == 18 + 3
    change = cubinsize.diff(old, new)
    assert not (change.kernels)
    assert not (change.causes)
    assert not (change.gpus)
    assert not (change.uncompared_metrics)


def test_names_are_regenerated_for_other_naming_version(snapshot_bytes):
    document = decode_document(snapshot_bytes)
    document |= {"naming_version": 0, "names": [f"old {name}" for name in document["names"]]}
    assert not cubinsize.diff(
        cubinsize.load_snapshot(snapshot_bytes), cubinsize.measure(encode_document(document))
    ).kernels
    assert (
        cubinsize.load_snapshot(encode_document(document), demangle=False).names
        == document["names"]
    )


def test_newer_format_error_suggests_upgrade(cli, tmp_path, snapshot_bytes):
    (tmp_path / "s").write_bytes(snapshot_bytes.replace(b"snapshot 2", b"snapshot 3", 1))
    code, _, err = cli("report", tmp_path / "s")
    assert code == 2
    assert "format 3" in err
    assert "upgrade" in err


def test_declared_size_over_limit_is_rejected():
    frame = b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little") + b"\x01\x00\x00"
    with pytest.raises(cubinsize.InputError, match="limit"):
        cubinsize.load_snapshot(FIRST_LINE + frame)


@given(st.data())
def test_truncated_or_corrupt_snapshot_is_rejected(snapshot_bytes, data):
    offset = data.draw(st.integers(len(FIRST_LINE) + 16, len(snapshot_bytes) - 1))
    for corrupt_data in (
        snapshot_bytes[:offset],
        snapshot_bytes[:offset]
        + bytes([snapshot_bytes[offset] ^ 0xFF])
        + snapshot_bytes[offset + 1 :],
    ):
        with pytest.raises(cubinsize.InputError):
            cubinsize.load_snapshot(corrupt_data)


@given(st.data())
def test_forged_document_is_rejected_or_consistent(snapshot_bytes, data):
    document = decode_document(snapshot_bytes)
    if data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(document["columns"])))
        column = bytearray(document["columns"][name])
        column[data.draw(st.integers(0, len(column) - 1))] = data.draw(st.integers(0, 255))
        document["columns"][name] = bytes(column)
    else:
        record = data.draw(st.sampled_from(document["images"] + document["files"]))
        value = st.integers(-2, 1 << 62) | st.none() | st.booleans() | st.text(max_size=4)
        record[data.draw(st.sampled_from(sorted(record)))] = data.draw(value)
    try:
        snapshot = cubinsize.load_snapshot(encode_document(document))
    except cubinsize.InputError:
        return
    result = cubinsize.diff(get_snapshot(), snapshot)
    assert sum(cause.file_bytes for cause in result.causes) == result.totals["file_bytes"].delta
    assert cubinsize.render(result)
    assert cubinsize.render(cubinsize.report(snapshot))


def test_snapshot_never_overwrites_input(cli, tmp_path):
    path = tmp_path / "lib.so"
    path.write_bytes(get_library().read_bytes())
    assert cli("snapshot", path, "-o", path).exit_code == 2
    assert path.read_bytes() == get_library().read_bytes()


def test_unknown_keys_and_columns_are_ignored(snapshot_bytes):
    document = decode_document(snapshot_bytes)
    document["columns"]["warmth"] = bytes(document["row_count"])
    for record in (document, *document["images"], *document["files"]):
        record["colour"] = ["blue"]
    reports = [
        cubinsize.as_dict(cubinsize.report(source))
        for source in (snapshot_bytes, encode_document(document))
    ]
    assert reports[0] == reports[1]


@pytest.mark.parametrize("metric", ["registers", "spills", "reachable_instructions"])
def test_missing_column_is_unknown_and_not_a_change(snapshot_bytes, metric):
    document = decode_document(snapshot_bytes)
    del document["columns"][metric]
    older = encode_document(document)
    assert {getattr(row, metric) for row in cubinsize.report(older).rows} == {None}
    for result in (cubinsize.diff(older, snapshot_bytes), cubinsize.diff(snapshot_bytes, older)):
        assert (result.kernels, result.causes, result.uncompared_metrics) == ([], [], [metric])
        assert "could not be compared" in cubinsize.render(result)
    assert cubinsize.diff(snapshot_bytes, snapshot_bytes).uncompared_metrics == []


def test_snapshot_preserves_label_date_and_commit(cli, tmp_path):
    metadata = {"label": "v2.1", "date": "2026-03-31", "commit": "0123abc"}
    cli(
        "snapshot",
        get_library(),
        "-o",
        tmp_path / "a",
        *(f"--{k}={v}" for k, v in metadata.items()),
    )
    cli("snapshot", tmp_path / "a", "-o", tmp_path / "b")
    assert cli("report", tmp_path / "b", "--format", "json").json.items() >= metadata.items()
    assert cli("report", get_library(), "--format", "json").json["date"] is None


@pytest.mark.parametrize("option", ["--date=03/04/2026", "--date=2026-02-30", "--label=a\nb"])
def test_invalid_date_or_label_is_rejected(cli, tmp_path, option):
    assert cli("snapshot", get_library(), "-o", tmp_path / "a", option).exit_code == 2
    assert not (tmp_path / "a").exists()


def test_stored_columns_cover_every_one_dimensional_field_of_rows():
    columns = vars(get_snapshot().rows)
    assert set(STORED_COLUMNS) == {name for name, column in columns.items() if column.ndim == 1}
