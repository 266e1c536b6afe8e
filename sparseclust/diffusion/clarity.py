"""Clarity: how much of a partition one side of the data recovers.

``I`` is the mutual information in a table of clusters against that side's guesses, and ``H`` is the
entropy of the clusters. ``I`` alone favours equal sizes, and ``I / H`` tiny tight clusters.
"""

import numpy as np
from scipy.special import entr, xlogy

_SIZE_PRIOR = 0.1
_MERGING_BALANCE = 0.6  # merges go by I / H to this power


def share_told(table: np.ndarray) -> float:
    """Compute ``I / H`` from a table with a row for each cluster."""
    joint = table / table.sum()
    rows, columns, cells = (entr(part).sum() for part in (joint.sum(1), joint.sum(0), joint))
    return float(np.clip((rows + columns - cells) / max(rows, 1e-3), 0, 1))


def clarity(table: np.ndarray) -> float:
    """Score a joint distribution by ``log(I / H)``, and a prior against tiny clusters."""
    return float(np.log(share_told(table) + 1e-9) + _SIZE_PRIOR * np.log(table.sum(1)).mean())


def merge_pieces(tables: np.ndarray, votes: np.ndarray, n_groups: int) -> np.ndarray:
    """Join, again and again, the pair of pieces whose union leaves the clearest partition.

    `tables` holds symmetric joint distributions, of shape (t, p, p), and `votes` their weights.
    The result is a (p, n_groups) matrix of zeros and ones.
    """
    groups = np.eye(tables.shape[1])
    while groups.shape[1] > n_groups:
        scores = np.tensordot(votes, [_clarity_after_joins(table) for table in tables], axes=1)
        np.fill_diagonal(scores, -np.inf)
        pair = divmod(int(scores.argmax()), len(scores))
        groups = _join_columns(groups, *pair)
        tables = _join_columns(_join_columns(tables, *pair).transpose(0, 2, 1), *pair)
    return groups


def _join_columns(array: np.ndarray, kept: int, dropped: int) -> np.ndarray:
    array = array.copy()
    array[..., kept] += array[..., dropped]
    return np.delete(array, dropped, axis=-1)


def _clarity_after_joins(table: np.ndarray) -> np.ndarray:
    """Score each join, with all cells off the diagonal pooled: that takes p² steps, not p³."""
    shares, inside = table.sum(axis=1), table.diagonal()
    joint_shares, joint_inside = shares[:, None] + shares, inside[:, None] + inside + 2 * table

    def total(terms: np.ndarray, joint_terms: np.ndarray) -> np.ndarray:
        return terms.sum() - terms[:, None] - terms + joint_terms

    outside = (1 - total(inside, joint_inside)).clip(min=1e-12)
    by_chance = (1 - total(shares**2, joint_shares**2)).clip(min=1e-12)
    told = xlogy(outside, outside / by_chance) + total(
        xlogy(inside, inside / shares**2), xlogy(joint_inside, joint_inside / joint_shares**2)
    )
    entropy = total(entr(shares), entr(joint_shares))
    return np.log(told.clip(min=1e-9)) - _MERGING_BALANCE * np.log(entropy.clip(min=1e-9))
