"""Distances from points to centres, for k-means.

Points are transposed into tiles, so that one vector holds a coordinate of `TILE` points and the
speed does not depend on the dimension. Distances come from differences, not from inner products,
and so keep their digits far from the origin.
"""

from typing import Any

import numpy as np

from sparseclust.backends.kernels import simd
from sparseclust.backends.kernels.jit import inlined, kernel, summing_kernel

TILE = 64


@inlined
def _transpose(points: np.ndarray, first: int, count: int, tile: np.ndarray) -> None:
    for lane in range(count):
        point = points[first + lane]
        for axis in range(len(point)):
            tile[axis, lane] = point[axis]


@inlined
def _distances(tile: np.ndarray, centre: np.ndarray) -> Any:
    """Compute the squared distance of each point of a tile to one centre."""
    total = simd.zeros(tile, TILE)
    for axis in range(len(centre)):
        offset = simd.subtract(simd.load(tile, axis * TILE, total), centre[axis])
        total = simd.multiply_add(offset, offset, total)
    return total


@inlined
def _nearest(tile: np.ndarray, centres: np.ndarray, found: np.ndarray) -> None:
    """Write each point's nearest centre to ``found[0]`` and its distance to ``found[1]``."""
    label = simd.zeros(tile, TILE)
    best = simd.add(label, np.inf)
    for cluster in range(len(centres)):
        distance = _distances(tile, centres[cluster])
        label = simd.where_less(distance, best, cluster, label)
        best = simd.where_less(distance, best, distance, best)
    simd.store(found, 0, label)
    simd.store(found, TILE, best)


@summing_kernel
def reassign_rows(
    points: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    runs: np.ndarray,
    totals: np.ndarray,
    inertia: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Do `Backend.reassign` on some rows; the last column of `totals` takes the counts."""
    tile = np.zeros((points.shape[1], TILE), points.dtype)
    found = np.empty((2, TILE), points.dtype)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        _transpose(points, first, count, tile)
        for run in range(len(runs)):
            _nearest(tile, centres[run], found)
            members = labels[runs[run], first : first + count]
            total, n_moved = 0.0, 0
            for lane in range(count):
                total += found[1, lane]
                n_moved += np.int32(found[0, lane]) != members[lane]
            inertia[run] += total
            if n_moved:  # rare after the first steps, which is why only changes are summed
                _move(points[first:], found[0], members, totals[run])


@inlined
def _move(points: np.ndarray, nearest: np.ndarray, members: np.ndarray, totals: np.ndarray) -> None:
    """Relabel the points whose nearest centre changed, and carry their sums over."""
    for lane in range(len(members)):
        old, new = members[lane], np.int32(nearest[lane])
        if old != new:
            members[lane] = new
            _accumulate(totals[new], points[lane], 1.0)
            if old >= 0:
                _accumulate(totals[old], points[lane], -1.0)


@inlined
def _accumulate(total: np.ndarray, point: np.ndarray, sign: float) -> None:
    for axis in range(len(point)):
        total[axis] += sign * point[axis]
    total[len(point)] += sign


@kernel
def nearest_rows(
    points: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the nearest centre of some rows, and the squared distance to it."""
    tile = np.zeros((points.shape[1], TILE), points.dtype)
    found = np.empty((2, TILE), points.dtype)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        _transpose(points, first, count, tile)
        _nearest(tile, centres, found)
        for lane in range(count):
            labels[first + lane] = found[0, lane]
            distances[first + lane] = found[1, lane]


@kernel
def add_by_group(block: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each row to the sum of its label. Labels out of range belong to no group."""
    for row in range(len(block)):
        if 0 <= labels[row] < len(sums):
            for column in range(block.shape[1]):
                sums[labels[row], column] += block[row, column]


def to_tiles(points: np.ndarray) -> np.ndarray:
    """Lay points out as (tile, axis, lane), filling the last tile with zeros."""
    padded = np.zeros((-(-len(points) // TILE) * TILE, points.shape[1]), points.dtype)
    padded[: len(points)] = points
    return np.ascontiguousarray(padded.reshape(-1, TILE, points.shape[1]).transpose(0, 2, 1))


@summing_kernel
def spread_seeds(
    points: np.ndarray, tiles: np.ndarray, draws: np.ndarray, seeds: np.ndarray
) -> None:
    """Choose rows as seeds by greedy k-means++, from uniform `draws` of shape (k, n_trials)."""
    # Squared distances to the nearest seed: so far, and with each trial.
    closest = np.zeros(len(tiles) * TILE, points.dtype)
    trials = np.zeros((draws.shape[1], len(closest)), points.dtype)
    rows = np.zeros(len(trials), np.int64)
    for row in range(len(points)):
        closest[row] = np.inf
    potential = 0.0
    for cluster in range(len(seeds)):
        n_trials = 1 if cluster == 0 else len(trials)
        for trial in range(n_trials):
            rows[trial] = int(draws[cluster, trial] * len(points))
            if potential > 0:
                target = draws[cluster, trial] * potential
                rows[trial] = _weighted_row(closest[: len(points)], target)
        for tile in range(len(tiles)):  # outermost, so that a tile is fetched once for all trials
            for trial in range(n_trials):
                new = _distances(tiles[tile], points[rows[trial]])
                old = simd.load(closest, tile * TILE, new)
                simd.store(trials[trial], tile * TILE, simd.where_less(new, old, new, old))
        best = 0
        potential = np.inf
        for trial in range(n_trials):
            total = _total(trials[trial])
            if total <= potential:
                best, potential = trial, total
        seeds[cluster] = rows[best]
        for row in range(len(closest)):
            closest[row] = trials[best, row]


@inlined
def _total(values: np.ndarray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total


@inlined
def _weighted_row(weights: np.ndarray, target: float) -> int:
    """Find where the running sum of the weights passes `target`."""
    for first in range(0, len(weights), TILE):
        passed = _total(weights[first : first + TILE])
        if passed <= target:
            target -= passed
            continue
        for row in range(first, len(weights)):
            target -= weights[row]
            if target < 0:
                return row
    return len(weights) - 1
