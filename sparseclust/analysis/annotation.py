"""Results in AnnData objects, as scanpy's tools write theirs, and in h5ad files."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sparseclust.io.formats.anndata import cell_ids, import_anndata
from sparseclust.io.parts import Study

DEFAULT_KEY = "sparseclust"


class Annotation(NamedTuple):
    """What a fit or a prediction adds to AnnData."""

    key: str
    table: pd.DataFrame  # as an `Assignment` has it
    numbers: np.ndarray  # of all fitted clusters, so that two objects get the same colours
    embedding: np.ndarray | None
    parameters: dict[str, Any]
    parents: str | None = None  # a column of `obs`, some of whose groups were clustered again

    def write_into(self, cells: Any) -> None:
        """Put it in `obs`, `obsm` and `uns`, in place of an earlier result under the same key."""
        key, rows = self.key, pd.Index(self.table["id"]).astype(str).get_indexer(cell_ids(cells))
        if (rows < 0).all():
            raise ValueError("No cell of this AnnData object is among the clustered nodes.")
        columns = {key: self._labels(cells, rows)}
        for name in self.table.columns.drop(["id", "cluster"]):
            values = self.table[name].array
            values = _as_categories(values, np.unique(values)) if "level" in name else values
            values = values if isinstance(values, pd.Categorical) else np.asarray(values)
            columns[f"{key}_{name}"] = pd.api.extensions.take(values, rows, allow_fill=True)
        ours = re.compile(rf"{re.escape(key)}(_(level_\d+|outlier|name|confidence))?")
        with warnings.catch_warnings():  # a view becomes an object of its own, as in scanpy
            warnings.filterwarnings(
                "ignore", "(Trying to modify|Setting element|Observation names)"
            )
            for name, values in columns.items():
                cells.obs[name] = values
            for name in [x for x in cells.obs if x not in columns and ours.fullmatch(str(x))]:
                del cells.obs[name]
            for name in [x for x in cells.uns if ours.fullmatch(str(x).removesuffix("_colors"))]:
                del cells.uns[name]
            cells.obsm.pop(f"X_{key}", None)
            if self.embedding is not None:
                cells.obsm[f"X_{key}"] = np.where(rows[:, None] < 0, np.nan, self.embedding[rows])
            cells.uns[key] = {"params": self.parameters}

    def write_back(self, study: Study, notes: list[str]) -> None:
        """Write into the object that was read, if it can take that."""
        if study.cells.isbacked and study.cells.is_view:
            notes.append("A view of a backed object takes no results: call its to_memory() first.")
        else:
            self.write_into(study.cells)

    def _labels(self, cells: Any, rows: np.ndarray) -> pd.Categorical:
        """Write cluster 1 within the group 3 as "3,1", and leave the other groups their names."""
        labels = _as_categories(self.table["cluster"], self.numbers).take(rows, allow_fill=True)
        if self.parents is None:
            return labels
        old = pd.Categorical(cells.obs[self.parents]).rename_categories(str)
        chosen = old[rows >= 0].remove_unused_categories().categories
        labels = labels.rename_categories(lambda number: f"{'-'.join(chosen)},{number}")
        place = old.categories.get_loc(chosen[0])
        names = [*old.categories[:place], *labels.categories, *old.categories[place:].drop(chosen)]
        return pd.Categorical(np.where(rows < 0, old, labels), pd.Index(names, dtype=object))


def check_key(key: Any) -> str:
    """Refuse a key that h5ad cannot hold."""
    if not (isinstance(key, str) and key.strip() and "/" not in key):
        raise ValueError(f"key_added must be a name without a slash, got {key!r}.")
    return key


def write_h5ad(cells: Any, annotation: Annotation, path: Path) -> None:
    """Write a copy of an object with an annotation. The copy shares its matrices."""
    anndata = import_anndata("Writing h5ad")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Observation names")
        cells = cells.to_memory() if cells.isbacked else cells
        parts = {
            name: dict(getattr(cells, name))
            for name in ("uns", "obsm", "varm", "obsp", "varp", "layers")
        }
        copy = anndata.AnnData(cells.X, cells.obs.copy(), cells.var.copy(), raw=cells.raw, **parts)
        annotation.write_into(copy)
        copy.obs = _writable(copy.obs)
        copy.write_h5ad(path)


def _as_categories(labels: Any, numbers: np.ndarray) -> pd.Categorical:
    names = pd.Index([str(number) for number in numbers], dtype=object)
    return pd.Categorical.from_codes(pd.Index(numbers).get_indexer(labels), names)


def _writable(obs: pd.DataFrame) -> pd.DataFrame:
    """Replace what h5ad cannot hold: Arrow's types, dates, and a slash in a name."""
    plain = pd.DataFrame(index=obs.index)
    for name, cells in obs.items():
        is_arrow = isinstance(cells.dtype, pd.ArrowDtype)
        if is_arrow and pd.api.types.is_numeric_dtype(cells):
            cells = pd.Series(cells.to_numpy(np.float64, na_value=np.nan))
        elif is_arrow or cells.dtype.kind == "M":
            cells = cells.astype("string").astype(object).astype("category")
        plain[str(name).replace("/", "|")] = cells.values
    return plain
