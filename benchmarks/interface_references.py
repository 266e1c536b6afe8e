"""The references that several calls of interface.py are timed against."""

import io
import subprocess
import sys
from functools import partial

from matplotlib import pyplot
from sklearn.cluster import KMeans

K = 9
SHAPE = {"degree": 12, "homophily": 0.75, "n_features": 48, "degree_exponent": 2.8}
SCIPY_PRODUCT, KMEANS = "SciPy `A @ X`", "`KMeans(n_init=10)` on `X`"
PLAIN_FIT, PLAIN_CALL = "a fit without it", "`cluster` without it"
TIMED_ONCE = {KMEANS, PLAIN_FIT, PLAIN_CALL}  # slow references, which several calls share


def plain_kmeans(X):
    return partial(KMeans(K, n_init=10, random_state=0).fit, X)


def drawn(function, *arguments):
    def draw():
        function(*arguments)
        pyplot.savefig(io.BytesIO())
        pyplot.close("all")

    return draw


def scatter(X):
    return drawn(pyplot.scatter, *X[:20_000, :2].T)


def command(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
