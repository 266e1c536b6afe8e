"""The conversion of format 1, a tree of private attributes, into the entries of format 2.

A `Tree` here is plain data: a dict with the key "" is a record and has its tag there, and a tuple
is a list of items. Nothing names a class of the package, so these conversions never change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.fft import dct
from scipy.linalg import block_diag
from scipy.sparse import csr_array, diags_array

from sparseclust.persistence.fields import Entries, Sparse

type Tree = dict[str, Any]


def convert(described: Any, arrays: Mapping[str, np.ndarray]) -> Entries:
    """Turn the manifest's model into entries below the key "model"."""
    old = _unpack(described, arrays)
    entries: Entries = {}
    try:
        new = _model(old) if old[""] == "Model" else _estimator(old)
    except KeyError as error:
        raise ValueError(f"it lacks the field {error}.") from None
    _flatten(entries, "model", new)
    return entries


def _estimator(old: Tree) -> Tree:
    new = {f"parameters.{key}": x for key, x in old.items() if key and key == key.strip("_")}
    new |= {
        "": old[""],
        "labels": old["labels_"],
        "embedding": old["embedding_"],
        "centers": old["cluster_centers_"],
        "n_features": old["n_features_in_"],
        "feature_unit": old["_feature_unit"],
        "was_given_graph": old["_was_given_graph"],
        "graph_basis": "edges" if old["_neighbor_space"] is None else "features",
        "neighbor_space": _neighbor_space(old["_neighbor_space"]),
    }
    if "feature_names_in_" in old:
        new["feature_names"] = old["feature_names_in_"]
    if "_relaxation" in old:
        new["relaxation"] = old["_relaxation"] | {"": "relaxation"}
    match old[""]:
        case "DiffusionClustering":
            new |= _diffusion(old)
        case "AGCHK":
            new |= {key: old[f"{key}_"] for key in ("scale", "order", "orders", "davies_bouldin")}
            new |= {"smoother": old["_smoother"] | {"": "smoother"}, "axes": old["_axes"]}
        case "EGAE":
            network = old["_encoder"] | {
                "": "network",
                "weights": tuple(old["_encoder"]["weights"]),
            }
            preparation = network.pop("preparation")
            network["reduction"] = preparation and _reduction(preparation)
            new |= {"network": network, "n_iter": old["n_iter_"], "loss_curve": old["loss_curve_"]}
    return new


def _diffusion(old: Tree) -> Tree:
    """Give the keys that only DiffusionClustering has."""
    classifier, best = old["_classifier"], old["chosen_"][0]
    rules = {name: rule | {"": "linear"} for name, rule in classifier["rules"].items()}
    labels = old["memberships_"].argmax(axis=1).astype(np.int32)  # before any renumbering
    stabilities = {one["n_clusters"]: one["stability"] for one in old["cluster_counts_"]}
    neighbors = rules.get("neighbors")
    return {
        "n_clusters": old["n_clusters_"],
        "cluster_numbers": old["cluster_numbers_"],
        "levels": {
            "": "levels",
            "labels": labels[None],
            "base": 0,
            "numbers": None,
            "memberships": csr_array(old["memberships_"]),
            "stabilities": np.array([stabilities.get(old["n_clusters_"], np.nan)]),
        },
        "level": 0,
        "confidence": old["confidence_"],
        "is_graph_only": old["_is_graph_only"],
        "weighting": {
            "": "weighting",
            "kind": "as given",
            "median": 1,
            "unit": old["_weight_unit"],
        },
        "preprocessor": _preprocessor(old["_encoder"], old["_mixes"]),
        "projection": old["_projection"] and old["_projection"] | {"": "linear"},
        "smooths": best["scale"] > 0 and not best["view"].startswith("contrasting"),
        "classifier": {
            "": "classifier",
            "log_priors": classifier["log_priors"],
            "counts": rules.get("words"),
            "coordinates": rules.get("coordinates"),
            "affinities": neighbors and csr_array(neighbors["weights"]),
            "edge_weight": 0.0,
            "own_share": classifier["own_share"],
            "messages": csr_array(classifier["messages"]),
        },
        "is_recut": old["_is_recut"],
        "candidates": tuple(map(_candidate, old["candidates_"])),
        "chosen": tuple(map(_candidate, old["chosen_"])),
        "cluster_counts": tuple(one | {"": "count"} for one in old["cluster_counts_"]),
        "support": old["support_"] | {"": "support"},
        "driver": old["driver_"],
        "structure": old["structure_"],
        "has_structure": old["structure_"] != "none",
        "account": [],
        "summary": old["summary_"],
    }


def _candidate(old: Tree) -> Tree:
    names = ("view", "scale", "feature_gain", "edge_gain", "score")
    return {"": "candidate"} | {name: old[name] for name in names}


def _preprocessor(old: Tree | None, is_mixed: bool) -> Tree | None:
    """Convert DiffusionClustering's map of the features."""
    if old is None:
        return None
    reduction, width = _reduction(old["preparation"]), len(old["centre"])
    n_leading = width if reduction["axes"] is None else min(width, 64)
    reduction["fill_values"] = old["fillers"]
    if is_mixed:  # columns were rotated before they were scaled; the axes take over both steps
        scaler, size = reduction["scaler"], len(reduction["scaler"]["means"])
        rotation = dct(np.eye(size), type=4, norm="ortho")
        axes = block_diag(1, rotation * scaler["factors"])
        means = rotation @ scaler["means"]
        reduction["axes"] = axes if reduction["axes"] is None else axes @ reduction["axes"]
        reduction |= {"scaler": _scaler(means, np.ones(size)), "fill_values": means}
    return {
        "": "preprocessor",
        "reduction": reduction,
        "center": old["centre"],
        "n_leading": n_leading,
        "mean_count": old["word_unit"],
    }


def _model(old: Tree) -> Tree:
    estimator = _estimator(old["estimator"])
    encoding, loadings = old["encoding"], None
    if encoding["factors"] is not None:
        loadings = diags_array(encoding["factors"], format="csr")
        if encoding["rotation"] is not None:
            loadings = csr_array(loadings @ encoding["rotation"])
    encoder = {
        "": "encoder",
        "columns": tuple(column | {"": "column"} for column in encoding["columns"]),
        "blocks": tuple(map(_block, encoding["blocks"])),
        "allows_nan": estimator[""] == "DiffusionClustering",
        "center": encoding["centre"],
        "loadings": None if loadings is None else loadings.astype(np.float32),
        "radius": encoding["radius"],
    }
    pipeline = {
        "": "pipeline",
        "options": old["reading"] | {"": "read_options"},
        "formats": old["habits"],
        "graph_builder": old["linking"] | {"": "graph_builder"},
        "encoder": encoder,
        "usual_weight": old["usual_weight"],
        "neighbor_space": _neighbor_space(old["space"]),
    }
    estimator["graph_basis"] = old["linking"]["basis"]
    kept = {key: old[key] for key in ("id_bytes", "id_offsets", "confidence")}
    return {"": "Model", "estimator": estimator, "pipeline": pipeline, "names": {}, **kept}


def _block(old: Tree) -> Tree:
    fitted = old["preparation"] and _reduction(old["preparation"])
    if old["softening"] is not None:
        medians, scales = old["softening"]
        softening = {"": "softening", "medians": medians, "scales": scales, "limit": 1e6}
        fitted = _scaler(medians, 1 / scales, softening | {"columns": np.arange(len(medians))})
    return {"": "block", "map": fitted} | {key: old[key] for key in ("names", "type", "unit")}


def _reduction(old: Tree) -> Tree:
    weighting = old["weighting"]
    if weighting[""] == "Amounts":
        scaler = _tf_idf(weighting["count_unit"], weighting["column_weights"])
    else:
        scaler = _scaler(weighting["means"], weighting["factors"])
    return {
        "": "reduction",
        "scaler": scaler,
        "fill_values": scaler.get("means"),
        "axes": old["axes"],
    }


def _neighbor_space(old: Tree | None) -> Tree | None:
    if old is None:
        return None
    ones = np.ones(old["points"].shape[1])
    if old["origin"] is None:
        scaler = _tf_idf(None, ones)
    else:
        scaler = _scaler(old["origin"], ones if old["factors"] is None else old["factors"])
    return {"": "neighbor_space", "points": old["points"], "scaler": scaler, "n_neighbors": 10}


def _scaler(means: np.ndarray, factors: np.ndarray, softening: Tree | None = None) -> Tree:
    return {"": "standard_scaler", "means": means, "factors": factors, "softening": softening}


def _tf_idf(count_unit: float | None, weights: np.ndarray) -> Tree:
    return {"": "tf_idf", "count_unit": count_unit, "weights": weights}


def _unpack(described: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Read the manifest's tree as plain data, with each object's class under the key ""."""
    match described:
        case None | bool() | int() | float() | str():
            return described
        case {"scalar": array}:
            return _unpack(array, arrays).item()
        case {"objects": items}:
            return items
        case {"array": key}:
            return arrays[key]
        case {"sparse": parts, "shape": shape}:
            return csr_array(tuple(_unpack(part, arrays) for part in parts), shape=tuple(shape))
        case {"list": items} | {"tuple": items}:
            return [_unpack(item, arrays) for item in items]
        case {"dict": items}:
            return {key: _unpack(item, arrays) for key, item in items}
        case {"class": name, "state": state}:
            return {key: _unpack(item, arrays) for key, item in state.items()} | {"": name}
    raise ValueError("its manifest is damaged.")


def _flatten(entries: Entries, key: str, value: Any) -> None:
    if isinstance(value, dict) and "" in value:
        for name, part in value.items():
            _flatten(entries, f"{key}.{name}" if name else key, part)
    elif isinstance(value, tuple):
        entries[key] = len(value)
        for number, item in enumerate(value):
            _flatten(entries, f"{key}.{number}", item)
    elif isinstance(value, csr_array):
        Sparse().write(entries, key, value)
    else:
        entries[key] = value
