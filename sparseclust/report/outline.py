"""The clusters of all levels as a tree."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparseclust.analysis.explanation import Explanation


@dataclass(eq=False)
class Branch:
    """A cluster of some level."""

    number: int
    name: str
    size: int
    children: list[Branch] = field(default_factory=list)  # on the next level, from the largest

    @property
    def parts(self) -> list[Branch]:
        """What it opens into, on the first level that divides it."""
        return self.children[0].parts if len(self.children) == 1 else self.children


@dataclass(frozen=True)
class Outline:
    """Levels from coarse to fine, of which one is the result's own."""

    branches: list[list[Branch]]  # for each level, by rising number
    codes: list[np.ndarray]  # for each level, each node's place among its branches
    level: int

    @classmethod
    def of(cls, result: Any) -> Outline:
        """Name the clusters of each level of a result."""
        estimator, own, branches, codes = result.estimator, result.level, [], []
        levels, finest = getattr(estimator, "levels_", [estimator.labels_]), result.explanation
        if own < len(levels) - 1:
            finest = Explanation(result.nodes, estimator.embedding_, levels[-1])
        for level, labels in enumerate(levels):
            if level == own:
                explanation, names = result.explanation, result.model.names
            else:
                explanation = finest.coarser(labels)
                names = result.level_names.get(level) or explanation.headlines
            pairs = zip(explanation.numbers, explanation.sizes.tolist(), strict=True)
            branches.append([Branch(number, names[number], size) for number, size in pairs])
            codes.append(explanation.codes)
        outline = cls(branches, codes, own)
        for level in range(1, len(branches)):
            family = zip(branches[level], outline.parents(level).tolist(), strict=True)
            for child, parent in sorted(family, key=lambda pair: -pair[0].size):
                branches[level - 1][parent].children.append(child)
        return outline

    def parents(self, level: int) -> np.ndarray:
        """Find the place of each cluster's parent on the level above; -1 on the first level."""
        parents = np.full(len(self.branches[level]), -1)
        if level:
            parents[self.codes[level]] = self.codes[level - 1]
        return parents
