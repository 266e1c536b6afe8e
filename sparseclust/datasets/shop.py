"""A made-up shop, as the two untidy tables that an analyst would bring."""

import numpy as np
import pandas as pd
from scipy.sparse import triu

from sparseclust.datasets.synthetic import make_planted_graph

# Each department's usual price, weight in kg, age in days, material, season and words.
_DEPARTMENTS = {
    "kitchen": (25, 0.9, 1500, "steel", "all year", "pan knife whisk kettle ladle grater"),
    "garden": (35, 4.0, 1300, "wood", "spring", "rake trellis planter spade hose shears"),
    "camping": (80, 1.8, 900, "nylon", "summer", "tent tarp lantern hammock stove backpack"),
    "stationery": (6, 0.15, 1400, "paper", "autumn", "notebook folder pencil diary binder ruler"),
    "audio": (140, 0.5, 300, "plastic", "winter", "speaker headphones amplifier cable radio mixer"),
}
_ADJECTIVES = ["compact", "classic", "sturdy", "light", "deluxe", "basic", "handy", "large"]
_SHARES = (0.29, 0.24, 0.2, 0.15, 0.12)


def make_shop(n_products: int = 2000, random_state: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make a table of products that are bought together, and one that describes the products.

    Each column, and the graph, tells only part of the product's ``department``.
    """
    rng = np.random.default_rng(random_state)
    graph, _, classes = make_planted_graph(
        n_products, len(_SHARES), degree=8, homophily=0.7, proportions=_SHARES, random_state=rng
    )
    prices, weights, ages, materials, seasons, words = map(
        np.array, zip(*_DEPARTMENTS.values(), strict=True)
    )

    def mostly(share: float) -> np.ndarray:
        return np.where(rng.random(n_products) < share, classes, rng.permutation(classes))

    def around(usual: np.ndarray, spread: float) -> np.ndarray:
        return usual[classes] * rng.lognormal(0, spread, n_products)

    nouns = np.array(np.char.split(words).tolist())[mostly(0.7), rng.integers(6, size=n_products)]
    ids = np.char.mod("P%05d", np.arange(n_products))
    nodes = pd.DataFrame(
        {
            "id": ids,
            "name": rng.choice(_ADJECTIVES, n_products) + " " + nouns,
            "price": around(prices, 0.7).round(2),
            "weight_kg": around(weights, 0.8).round(2),
            "material": materials[mostly(0.6)],
            "best_season": seasons[mostly(0.45)],
            "launched": np.datetime64("2025-12-31") - around(ages, 0.5).astype("timedelta64[D]"),
            "warehouse": rng.choice(["north", "south"], n_products, p=[0.9, 0.1]),
            "barcode_id": rng.integers(10**12, 10**13, n_products),
            "department": np.array(list(_DEPARTMENTS))[classes],
        }
    )
    for column in ("price", "material"):
        nodes[column] = nodes[column].mask(rng.random(n_products) < 0.04)
    sources, targets = triu(graph).coords
    return pd.DataFrame({"source": ids[sources], "target": ids[targets]}), nodes
