"""Saving and loading."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sparseclust.base import GraphClusterer
from sparseclust.extras import needs_extra
from sparseclust.io.atomic import PathLike, replacing
from sparseclust.persistence import format1
from sparseclust.persistence.diffusion import DIFFUSION
from sparseclust.persistence.fields import Entries, Field, OneOf, Source
from sparseclust.persistence.schema import PAPERS

FORMAT_VERSION = 2

_ROOT = "model"
_MANIFEST = "manifest"


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to a file, whole or not at all.

    Parameters
    ----------
    model : fitted estimator, or the result of `sparseclust.cluster`
        A result is saved as its `model`: the estimator, the ids and the column encoding.
    path : path
        Used as it is; ``.npz`` is a fitting suffix.

    Examples
    --------
    >>> from sparseclust import RelaxedKMeans
    >>> path = getfixture("tmp_path") / "model.npz"
    >>> save(RelaxedKMeans(2, random_state=0).fit([[1, 0], [2, 0], [0, 1]]), path)
    >>> load(path).predict([[0, 5]]).tolist()
    [1]
    """
    inputs, model = getattr(model, "inputs", ()), getattr(model, "model", model)
    estimator = getattr(model, "estimator", model)
    if not isinstance(estimator, GraphClusterer):
        raise TypeError(f"save takes a model and then a path, got {type(model).__name__} first.")
    check_is_fitted(estimator, "labels_")
    entries: Entries = {}
    _schema(has_pipeline=model is not estimator).write(entries, _ROOT, model)
    arrays: Entries = {key: x for key, x in entries.items() if isinstance(x, np.ndarray)}
    values = {key: x for key, x in entries.items() if key not in arrays}
    manifest = {"format": "sparseclust", "version": FORMAT_VERSION, "values": values}
    arrays[_MANIFEST] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with replacing(path, inputs) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load(path: PathLike) -> Any:
    """Read what `save` wrote. No code from the file runs.

    Parameters
    ----------
    path : path

    Returns
    -------
    fitted estimator, or Model
        A `Model` if a result was saved; its `predict` takes files and frames.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            return _build(_read_entries(file))
        except ImportError:
            raise
        except Exception as error:  # zipfile, NumPy and json each have their own
            raise ValueError(f"Cannot load {path}: {error}") from error


def _read_entries(file: BinaryIO) -> Entries:
    """Read a file of any format version as entries of the current one."""
    if file.read(2) != b"PK":
        raise ValueError("it is not a model file of sparseclust.")
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:  # zip checks each array's CRC
        if _MANIFEST not in arrays:
            raise ValueError("it is not a model file of sparseclust.")
        if any(member.file_size > member.compress_size for member in arrays.zip.infolist()):
            raise ValueError("it is compressed, which a model file never is.")
        manifest = json.loads(arrays[_MANIFEST].tobytes())
        if manifest["version"] == 1:
            return format1.convert(manifest["model"], arrays)
        if manifest["version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {manifest['version']}, and this sparseclust reads up to "
                f"{FORMAT_VERSION}. Upgrade sparseclust."
            )
        return manifest["values"] | {key: arrays[key] for key in arrays if key != _MANIFEST}


def _build(entries: Entries) -> Any:
    source = Source(entries)
    model = _schema(has_pipeline=source.peek(_ROOT) == "Model").read(source, _ROOT)
    if entries:
        raise ValueError(f"it has the key {next(iter(entries))!r}, which is no part of a model.")
    return model


def _schema(*, has_pipeline: bool) -> Field:
    if not has_pipeline:
        return OneOf(DIFFUSION, *PAPERS)
    with needs_extra("A model with a column encoding"):
        from sparseclust.persistence.pipeline import MODEL
    return MODEL
