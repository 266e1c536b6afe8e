"""A plain account of a fit."""

import numpy as np

from sparseclust.diffusion.counting import ClusterCount
from sparseclust.diffusion.partition import Support
from sparseclust.diffusion.search import NO_GAIN, Candidate

_NO_SUPPORT = 0.02
_DOMINANCE = 2.0
_STABLE = 0.6
_DISSENT, _REAL_GAIN = 4.0, 0.1  # a factor, and nats, by which an unused gain must be larger

_DRIVERS = {
    "features": "The features carried the result",
    "graph": "The graph carried the result",
    "both": "The graph and the features carried the result together",
    "neither": "Neither the graph nor the features support the result",
}
_STRUCTURES = {
    "clear": "There is a gap between every two clusters.",
    "overlapping": "The clusters overlap, so other counts are reasonable too.",
    "unstable": "There is no clear structure: these clusters change when nodes are resampled.",
    "none": "There is no clear structure: no partition predicted hidden features or edges.",
}


def name_driver(support: Support) -> str:
    """Say which side carried the result."""
    if max(support) < _NO_SUPPORT:
        return "neither"
    if max(support) < _DOMINANCE * min(support):
        return "both"
    return "features" if support.features > support.graph else "graph"


def name_structure(
    n_clusters: int, is_clear: bool, ranked: list[Candidate], counts: list[ClusterCount]
) -> str:
    """Say how distinct the clusters are."""
    if is_clear:
        return "clear"
    if n_clusters == 1 or ranked[0].score <= NO_GAIN:
        return "none"
    is_unstable = any(one.stability < _STABLE for one in counts if one.n_clusters == n_clusters)
    return "unstable" if is_unstable else "overlapping"


def write_summary(
    labels: np.ndarray,
    structure: str,
    support: Support,
    candidates: list[Candidate],
    chosen: list[Candidate],
    counts: list[ClusterCount],
) -> str:
    """Describe a fit in a few sentences, one to a line."""
    sizes = np.unique(labels, return_counts=True)[1]
    found = f"{len(sizes)} clusters of {sizes.min():,} to {sizes.max():,} nodes."
    lines = [found if len(sizes) > 1 else "All nodes are in one cluster."]
    if len(sizes) > 1 or counts:
        lines.append(_STRUCTURES[structure])
    if counts:
        offers = (f"{count.n_clusters} ({count.stability:.2f})" for count in counts)
        lines.append(f"Counts by rank, with their stability: {', '.join(offers)}.")
    if len(sizes) > 1:
        lines.append(
            f"{_DRIVERS[name_driver(support)]}: a node's own features tell {support.features:.0%} "
            f"of the partition, and its neighbours {support.graph:.0%}."
        )
        lines.append(f"Of {len(candidates)} candidates, it used {_describe(chosen)}.")
        lines += _dissent(candidates)
    return "\n".join(lines)


def _dissent(ranked: list[Candidate]) -> list[str]:
    """Point out strong structure on one side that the result ignores."""
    gains = np.array([(one.feature_gain, one.edge_gain) for one in ranked])
    is_ignored = gains.max(axis=0) > _DISSENT * gains[0] + _REAL_GAIN
    hints = (
        "The features suggest other clusters; lean=-1 shows them.",
        "The graph suggests other clusters; lean=1 shows them.",
    )
    return [hint for hint, applies in zip(hints, is_ignored, strict=True) if applies]


def _describe(chosen: list[Candidate]) -> str:
    phrases = []
    for view in dict.fromkeys(candidate.view for candidate in chosen):
        scales = sorted(candidate.scale for candidate in chosen if candidate.view == view)
        span = f"scales {scales[0]:g} to {scales[-1]:g}" if scales[1:] else f"scale {scales[0]:g}"
        phrases.append(f"the {view} " + (f"diffused at {span}" if scales[-1] else "undiffused"))
    return "; ".join(phrases)
