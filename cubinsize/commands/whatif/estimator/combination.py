"""A quick size estimate for a combination of changes that were predicted separately."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cubinsize.arrays import Bools, find_true_indices, sum_by_group
from cubinsize.commands.whatif.changes.registry import BuildChange
from cubinsize.commands.whatif.estimator.prediction import Prediction
from cubinsize.model.snapshot import SizeMetric, Snapshot

Floats = NDArray[np.float64]

SIZE_METRICS = ("package_bytes", "file_bytes", "host_bytes", "stored_bytes", "bytes")


class SizeTotal(NamedTuple):
    """One of `SIZE_METRICS`, summed over part of the build."""

    metric: str
    old: int
    is_selected_file: Bools
    is_selected_row: Bools

    @property
    def predicted_metric(self) -> SizeMetric:
        """The predicted size whose error bound also applies to this total."""
        return "package_bytes" if self.metric == "package_bytes" else "file_bytes"


def get_build_total(snapshot: Snapshot, metric: SizeMetric) -> SizeTotal:
    files, rows = np.ones(len(snapshot.files), np.bool_), np.ones(len(snapshot.rows), np.bool_)
    return SizeTotal(metric, getattr(snapshot, metric) or 0, files, rows)


class CombinedSizeEstimator:
    """Multiplies size ratios per image: two changes that each halve an image leave a quarter."""

    def __init__(self, snapshot: Snapshot, total: SizeTotal) -> None:
        self._snapshot, self.total = snapshot, total
        self.row_sizes = snapshot.stored_bytes
        if total.metric == "package_bytes":
            self.row_sizes = snapshot.package_bytes_by_row
        elif total.metric == "bytes":
            self.row_sizes = snapshot.bytes
        self._image_sizes, self._selected_sizes = (
            sum_by_group(snapshot.rows.image, sizes, len(snapshot.images))
            for sizes in (self.row_sizes, self.row_sizes * total.is_selected_row)
        )
        self._effects: dict[BuildChange, tuple[Floats, float]] = {}

    def estimate_size(self, predictions: Sequence[Prediction]) -> int:
        delta = sum(self._get_effect(prediction)[1] for prediction in predictions)
        if self.total.metric != "host_bytes":
            delta += self._compute_image_delta(self.compute_size_ratios(predictions))
        return round(self.total.old + delta)

    def compute_size_ratios(self, predictions: Sequence[Prediction]) -> Floats:
        """Return the new size of each image divided by its old size."""
        ratios = np.ones(len(self._image_sizes))
        for prediction in predictions:
            ratios *= self._get_effect(prediction)[0]
        return ratios

    def _compute_image_delta(self, ratios: Floats) -> float:
        return float((self._selected_sizes * (ratios - 1)).sum())

    def _get_effect(self, prediction: Prediction) -> tuple[Floats, float]:
        """Return the size ratio of each image, and the size delta of all other bytes."""
        if (request := prediction.result.change) not in self._effects:
            ratios, metric = self._compute_ratios(prediction), self.total.metric
            files = find_true_indices(self.total.is_selected_file).tolist()
            other_delta = -self._compute_image_delta(ratios)
            if metric == "package_bytes":
                packages = {self._snapshot.files[file].package for file in files} - {None}
                other_delta += sum(prediction.package_deltas.get(name, 0) for name in packages)
            else:
                other_delta += sum(prediction.file_deltas.get(file, 0) for file in files)
            is_device_code = metric in ("stored_bytes", "bytes")
            self._effects[request] = ratios, 0 if is_device_code else other_delta
        return self._effects[request]

    def _compute_ratios(self, prediction: Prediction) -> Floats:
        removed_files, sizes = prediction.scope.removed_file_indices, self._image_sizes
        ratios = np.array(
            [image.file not in removed_files for image in self._snapshot.images], float
        )
        for run, delta in prediction.run_deltas:
            removed: list[int] = []
            edited: list[int] = []
            for edit in run.edits:
                (edited if edit.retained_images else removed).extend(edit.entry.images)
            is_compressed = self.total.metric == "package_bytes" and run.is_package_compressed
            edited_delta = delta.package_bytes if is_compressed else delta.file_bytes
            edited_delta += int(sizes[removed].sum())
            if self.total.metric == "bytes":
                edited_delta = sum(
                    (0 if edit.is_appended else edit.remaining_bytes)
                    - edit.payload.uncompressed_size
                    for edit in run.edits
                    if edit.retained_images
                )
            ratios[removed] = 0
            ratios[edited] = max(1 + edited_delta / max(int(sizes[edited].sum()), 1), 0)
        return ratios
