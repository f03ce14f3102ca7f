"""The mean and deviation of each feature over a corpus, from sums that can be merged."""

import msgspec
import numpy as np

from soundshard.configs.recipe import Recipe
from soundshard.dataset.records.parse import parse_example


def wants_moments(recipe: Recipe) -> bool:
    """Whether a build with this recipe saves statistics of its features."""
    return recipe.features is not None and recipe.output.layout == "standard"


class Moments(msgspec.Struct):
    """Running sums over feature frames, from which the mean and deviation follow."""

    frames: int = 0
    shape: tuple[int, ...] = ()  # of one frame
    sums: bytes = b""  # float64: the sums of the values, then of their squares
    is_ragged: bool = False  # frames differ in shape, so there is nothing to average

    def add_record(self, data: bytes, dtype: str) -> None:
        found = parse_example(data, ("features", "features_shape")).features
        if len(found) < 2:  # a row of precomputed arrays
            return
        raw, shape = found["features"], found["features_shape"]
        frames, *frame_shape = np.asarray(shape).tolist()
        # In float64, since the variance is a small difference between two large sums.
        values = np.frombuffer(raw[0], dtype).astype(np.float64).reshape(frames, -1)
        sums = np.stack([np.ones(frames) @ values, np.einsum("ij,ij->j", values, values)])
        self.add(Moments(frames, tuple(frame_shape), sums.tobytes()))

    def add(self, other: "Moments") -> None:
        if not self.frames:
            self.shape, self.sums = other.shape, other.sums
        elif other.frames and other.shape != self.shape:
            self.is_ragged = True
        elif other.frames:
            self.sums = (np.frombuffer(self.sums) + np.frombuffer(other.sums)).tobytes()
        self.frames += other.frames
        self.is_ragged |= other.is_ragged

    def mean_and_deviation(self) -> tuple[list[float], list[float]]:
        mean, mean_square = np.frombuffer(self.sums).reshape(2, -1) / self.frames
        return mean.tolist(), np.sqrt(np.maximum(mean_square - mean**2, 0)).tolist()
