import pytest

import cubinsize
from tests.samples import KIND, SAMPLES_DIRECTORY, patch_bytes, read_sample, write_file


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_extracted_file_names_have_source_and_architecture(cli, tmp_path):
    outcome = cli("extract", SAMPLES_DIRECTORY / "libsmall.so", "-o", tmp_path)
    expected = ["small.cu.compute_90.ptx", "small.cu.sm_80.cubin", "small.cu.sm_90.cubin"]
    assert list_file_names(tmp_path) == expected
    assert sorted(outcome.stdout.split()) == [str(tmp_path / name) for name in expected]
    assert (tmp_path / expected[1]).read_bytes() == read_sample("small.sm_80.cubin")


def test_extract_writes_only_images_that_match_filters(tmp_path):
    inputs = [SAMPLES_DIRECTORY / "libsmall.so", SAMPLES_DIRECTORY / "helper.o"]
    cubinsize.extract(inputs, folder=tmp_path, match="fill", arch="sm_90")
    assert list_file_names(tmp_path) == ["small.cu.sm_90.cubin"]


def test_extract_never_overwrites_and_is_idempotent(tmp_path):
    existing_file = write_file(tmp_path / "small.cu.sm_80.cubin", b"mine")
    for _ in range(2):
        cubinsize.extract(SAMPLES_DIRECTORY / "libsmall.so", folder=tmp_path, arch="sm_80")
    assert existing_file.read_bytes() == b"mine"
    assert list_file_names(tmp_path) == ["small.cu.sm_80.2.cubin", "small.cu.sm_80.cubin"]


def test_identical_images_get_separate_files(tmp_path):
    assert len(set(cubinsize.extract([read_sample("small.o")] * 2, folder=tmp_path))) == 6


def test_extract_does_not_write_through_symlink(tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    (directory / "small.cu.sm_80.cubin").symlink_to(tmp_path / "outside")
    cubinsize.extract(SAMPLES_DIRECTORY / "libsmall.so", folder=directory)
    assert list_file_names(tmp_path) == ["out"]


@pytest.mark.parametrize("source", [b"../../x.cu", b"..\\..\\x.cu", b"-rf\n\x1b[x.cu", b".."])
def test_untrusted_source_name_is_sanitized(source, tmp_path):
    old = read_sample("small.o")
    offset = old.index(b"tmpxft_")
    written = cubinsize.extract(
        patch_bytes(old, offset, "12s", source), folder=tmp_path / "a" / "b"
    )
    assert sorted(written) == sorted(path for path in tmp_path.rglob("*") if path.is_file())
    for path in written:
        assert path.parent == tmp_path / "a" / "b"
        assert path.name.isprintable()
        assert path.name[0] not in ".-"


def test_opaque_images_are_not_written(cli, tmp_path):
    cubinsize.extract(patch_bytes(read_sample("zstd.fatbin"), KIND, "H", 0x40), folder=tmp_path)
    assert len(list_file_names(tmp_path)) == 2
    outcome = cli("extract", SAMPLES_DIRECTORY / "lto.fatbin", "--arch", "lto_80", "-o", tmp_path)
    assert outcome.exit_code == 2
    assert "only opaque IR" in outcome.stderr


def test_extract_from_snapshot_is_error(cli, tmp_path):
    cli("snapshot", SAMPLES_DIRECTORY / "small.o", "-o", tmp_path / "saved")
    outcome = cli("extract", tmp_path / "saved", "-o", tmp_path / "out")
    assert outcome.exit_code == 2
    assert "a snapshot, which contains no code" in outcome.stderr
    assert list_file_names(tmp_path) == ["saved"]


def test_output_directory_that_is_file_is_error(cli, tmp_path):
    outcome = cli(
        "extract", SAMPLES_DIRECTORY / "small.o", "-o", write_file(tmp_path / "file", b"")
    )
    assert outcome.exit_code == 2
    assert "cannot write" in outcome.stderr
