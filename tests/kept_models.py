"""Writes the model files that are kept for the current format version.

Run it when `FORMAT_VERSION` rises: ``python tests/kept_models.py``. Older folders stay.
"""

import json
from pathlib import Path

import sparseclust
from sparseclust.datasets.shop import make_shop
from sparseclust.io.model_file import FORMAT_VERSION

FOLDER = Path(__file__).with_name("models")
SETTINGS = {
    "diffusion": {},
    "agchk": {"max_order": 3},
    "egae": {"layer_sizes": (16, 8), "max_iter": 5},
    "relaxed-kmeans": {},
}


def main():
    folder = FOLDER / f"version{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    edges, nodes = make_shop(70)
    nodes = nodes[["id", "name", "price", "material", "launched"]]
    is_old = edges.isin(set(nodes["id"][:60])).all(axis=1)
    edges[~is_old].to_csv(folder / "edges.csv", index=False)
    nodes[60:].to_csv(folder / "nodes.csv", index=False)
    expected = {}
    for method, settings in SETTINGS.items():
        result = sparseclust.cluster(
            edges[is_old], nodes[:60], n_clusters=3, method=method, **settings
        )
        sparseclust.save(result, folder / f"{method}.npz")
        table = result.predict(folder / "edges.csv", folder / "nodes.csv").table
        expected[method] = table[["cluster", "confidence"]].to_dict("list")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
