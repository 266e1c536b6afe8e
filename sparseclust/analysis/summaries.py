"""A result in short: as text for a reader, and as JSON for a program."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from sparseclust.analysis.explanation import Cluster
from sparseclust.columns.blocks import find_blocks
from sparseclust.columns.column import Column
from sparseclust.io.account import counted, printable

if TYPE_CHECKING:
    from sparseclust.analysis.result import Result

_N_COLUMNS, _N_PRINTED, _N_LISTED = 40, 12, 28
_SCORE_NAMES = {"accuracy": "accuracy", "nmi": "NMI", "ari": "ARI", "macro_f1": "macro F1"}


def as_words(result: Result) -> str:
    """Say what was read and found; of many clusters, the later ones get a line or nothing."""
    parts, estimator = [str(result.account)], result.estimator
    if guesses := [printable("{}: {} ({})".format(*guess)) for guess in result.guesses()]:
        parts.append("\n  ".join(["Columns", *_at_most(guesses, _N_COLUMNS, "and {} more")]))
    found = getattr(estimator, "summary_", counted(result.n_clusters, "cluster"))
    parts.append(f"{type(estimator).__name__}: {found}")
    parts += map(str, result.clusters[:_N_PRINTED])
    if others := result.clusters[_N_PRINTED:]:
        lines = [
            f"Cluster {one.number}: {printable(one.name)} ({counted(one.size, 'node')})"
            for one in others
        ]
        parts.append("\n".join(_at_most(lines, _N_LISTED)))
    if result.changes is not None:
        events = _at_most(result.changes["description"].tolist(), _N_PRINTED)
        parts.append("\n  ".join([result.changes.attrs["summary"], *events]))
    if "accuracy" in result.scores:
        scores = (f"{name} {result.scores[key]:.1%}" for key, name in _SCORE_NAMES.items())
        parts.append(f"Against the truth: {', '.join(scores)}")
    return "\n\n".join(parts)


def as_json(result: Result) -> dict[str, Any]:
    """Give the figures and the explanations in the types that JSON holds."""
    table = result.table
    return asdict(result.account) | {
        "n_clusters": result.n_clusters,
        "method": type(result.estimator).__name__,
        "structure": getattr(result.estimator, "structure_", None),
        "sizes": [cluster.size for cluster in result.clusters],
        "level": result.level,
        "levels": [table[name].nunique() for name in table.filter(like="level_")],
        "changes": None if result.changes is None else _records(result.changes),
        "scores": result.scores,
        "warnings": result.warnings,
        "columns": result.columns.reset_index().to_dict("records"),
        "clusters": [_fields(cluster) for cluster in result.clusters],
    }


def describe_columns(columns: list[Column]) -> list[tuple[str, str, str]]:
    """List name, type and reason of the columns, with one line for each long series."""
    families = {b.names[0]: b.names for b in find_blocks(columns) if len(b.names) > 1}
    folded = {name for names in families.values() for name in names[1:]}
    lines = []
    for column in (column for column in columns if column.name not in folded):
        name, kind, reason = column.name, column.type, column.reason
        if names := families.get(name):
            name = f"{names[0]} … {names[-1]}"
            reason = f"{counted(len(names), 'column')}, which together count as one"
        if column.is_feature and column.weight not in (None, 1):
            kind += f", weight {column.weight:g}"
        lines.append((name, kind, reason))
    return lines


def _at_most(lines: list[str], count: int, rest: str = "And {:,} more.") -> list[str]:
    return lines if len(lines) <= count else [*lines[:count], rest.format(len(lines) - count)]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _fields(cluster: Cluster) -> dict[str, Any]:
    return vars(cluster) | {
        "central": list(map(str, cluster.central)),
        "typical": list(map(str, cluster.typical)),
        "traits": [trait._asdict() | {"text": str(trait)} for trait in cluster.traits],
        "words": [word._asdict() for word in cluster.words],
        "kinds": {
            name: kind._asdict() | {"central": list(map(str, kind.central))}
            for name, kind in cluster.kinds.items()
        },
    }
