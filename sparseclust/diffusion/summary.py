"""What carried a fit and how distinct its clusters are, in figures and in plain words."""

from typing import NamedTuple

import numpy as np

from sparseclust.diffusion.levels import ClusterCount, Levels, centers_of
from sparseclust.diffusion.likelihoods import damping_of
from sparseclust.diffusion.mean_field import (
    MeanField,
    Posterior,
    hear_neighbors,
    homogeneity,
)
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.selection import Candidate
from sparseclust.diffusion.temperature import calibration_rows
from sparseclust.features.matrix import some_rows

STRUCTURES = {
    "clear": "The clusters are distinct, and come back when data are hidden.",
    "overlapping": "The clusters overlap, so other counts are reasonable too.",
    "unstable": "There is no clear structure: these clusters change when data are hidden.",
    "none": "There is no clear structure: neither features nor edges hold more than noise does.",
}
DRIVERS = {
    "features": "The features carried the result",
    "graph": "The graph carried the result",
    "both": "The graph and the features carried the result together",
    "neither": "Neither the graph nor the features support the result",
}

_SAMPLE_ROWS = 50_000
_NO_SUPPORT = 0.02
_CLEAR, _UNSTABLE = 0.9, 0.4  # in stability
_FIRM = 0.93  # in mean confidence
_DISSENT, _REAL_GAIN = 4.0, 0.1  # a factor, and nats, by which an unused gain must be larger
_WEIGHTINGS = {
    "damped": "Edge weights count as their logarithms, which predicted hidden edges best.",
    "ignored": "Edge weights are ignored, as hidden edges were predicted best without them.",
}


class Support(NamedTuple):
    """The share of a partition's entropy that each side of the data takes away."""

    features: float
    graph: float


def measure_support(field: MeanField, posterior: Posterior, edges_count: bool) -> Support:
    """Measure the support on the sample.

    Any graph can be cut so that neighbours agree, so it has none unless hidden `edges_count`.
    """
    memberships, mixture = posterior.memberships, posterior.mixture
    rows = calibration_rows(memberships, field.sample)
    members = Memberships.of_labels(memberships[rows].labels, memberships.n_clusters).matrix.T
    features = graph = 0.0
    if posterior.by_features is not None:
        features = homogeneity(members @ posterior.by_features[rows].matrix)
    if edges_count and field.graph is not None and mixture.affinities is not None:
        links, damping = field.graph.links[rows], damping_of(field.graph.volumes[rows])
        told = hear_neighbors(
            field.host, links, memberships, mixture.affinities, damping, None, mixture.log_priors
        )
        graph = homogeneity(members @ told.matrix)
    return Support(features, graph)


def name_driver(support: Support) -> str:
    """Say which side carried the result."""
    if max(support) < _NO_SUPPORT:
        return "neither"
    if max(support) < 2 * min(support):
        return "both"
    return "features" if support.features > support.graph else "graph"


def count_levels(levels: Levels, embedding: np.ndarray) -> list[ClusterCount]:
    """Describe each level: the one with memberships first, and then the others by stability."""
    nodes = some_rows(len(embedding), _SAMPLE_ROWS)
    rows = embedding[nodes]
    rows -= rows.mean(axis=0)
    total = float(np.square(rows).sum(dtype=np.float64)) or 1.0
    is_firm = levels.memberships[nodes].max(axis=1).mean() > _FIRM
    counts = []
    for labels, stability in zip(levels.labels, levels.stabilities.tolist(), strict=True):
        between = np.bincount(labels[nodes]) @ np.square(centers_of(rows, labels[nodes])).sum(1)
        is_clear = bool(is_firm and stability > _CLEAR)
        counts.append(
            ClusterCount(int(labels.max()) + 1, float(between / total), stability, is_clear)
        )
    first = counts.pop(levels.base)
    return [first, *sorted(counts, key=lambda count: -count.stability)]


def name_structure(count: ClusterCount, has_structure: bool) -> str:
    """Say how distinct the clusters of one level are."""
    if count.n_clusters == 1 or not has_structure:
        return "none"
    return (
        "clear" if count.is_clear else "unstable" if count.stability < _UNSTABLE else "overlapping"
    )


def describe_partition(labels: np.ndarray, structure: str, counts: list[ClusterCount]) -> list[str]:
    """Give the sentences that depend on the level."""
    sizes = np.bincount(labels)
    if len(sizes) == 1:
        return ["All nodes are in one cluster.", STRUCTURES[structure]]
    found = f"{len(sizes):,} clusters of {sizes.min():,} to {sizes.max():,} nodes."
    levels = ", ".join(f"{one.n_clusters:,} ({one.stability:.2f})" for one in sorted(counts))
    offer = [f"Clusters at each level, with their stability: {levels}."] * (len(counts) > 1)
    return [found, STRUCTURES[structure], *offer]


def describe_fit(
    support: Support, candidates: list[Candidate], chosen: list[Candidate], weighting: str
) -> list[str]:
    """Give the sentences on what was used, and on strong structure that was not."""
    lines = [
        f"{DRIVERS[name_driver(support)]}: a node's own features tell {support.features:.0%} "
        f"of the partition, and its neighbours {support.graph:.0%}.",
        f"Of {len(candidates)} candidates, it used {_describe(chosen)}.",
    ]
    gains = np.array([(one.feature_gain, one.edge_gain) for one in (chosen[0], *candidates)])
    is_ignored = gains.max(axis=0) > _DISSENT * gains[0] + _REAL_GAIN
    hints = (
        "The features suggest other clusters; lean=-1 shows them.",
        "The graph suggests other clusters; lean=1 shows them.",
    )
    lines += [_WEIGHTINGS[weighting]] if weighting in _WEIGHTINGS else []
    return lines + [hint for hint, applies in zip(hints, is_ignored, strict=True) if applies]


def _describe(chosen: list[Candidate]) -> str:
    phrases = []
    for view in dict.fromkeys(candidate.view for candidate in chosen):
        scales = sorted(candidate.scale for candidate in chosen if candidate.view == view)
        span = f"scales {scales[0]:g} to {scales[-1]:g}" if scales[1:] else f"scale {scales[0]:g}"
        manner = f"diffused at {span}" if scales[-1] else "undiffused"
        phrases.append(f"the {view} " + ("of the edges" if view == "communities" else manner))
    return "; ".join(phrases)
