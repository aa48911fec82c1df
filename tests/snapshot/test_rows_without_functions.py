"""Validation of the unattributed row of each image."""

from dataclasses import replace

import pytest

import cubinsize
from cubinsize.model.metrics import RESOURCES
from cubinsize.snapshot.store import write_snapshot
from tests.builder import make_kernel, make_snapshot


@pytest.mark.parametrize("name", RESOURCES)
def test_unattributed_row_with_resources_is_rejected(tmp_path, name):
    snapshot = make_snapshot(make_kernel("k()"))
    rows = replace(snapshot.rows, **{name: snapshot.rows.image + 1})
    write_snapshot(replace(snapshot, rows=rows), tmp_path / "s")
    with pytest.raises(cubinsize.InputError, match="a row without a function"):
        cubinsize.load_snapshot(tmp_path / "s")
