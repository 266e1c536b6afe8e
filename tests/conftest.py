import os
from pathlib import Path

import numpy as np
import pytest
from strict import StrictBackend

from sparseclust.backends.cuda import CupyBackend

DEVICES = [pytest.param(StrictBackend, id="strict"), pytest.param("cupy", marks=pytest.mark.gpu)]


def pytest_collection_modifyitems(config, items):
    """Skip the tests of a real device where there is none, unless `-m gpu` asks for them."""
    if config.option.markexpr == "gpu":
        return
    try:
        CupyBackend()
    except ImportError, RuntimeError:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs CuPy and a CUDA device"))


@pytest.fixture(params=["cpu", *DEVICES])
def backend(request):
    """Each value of the `backend` parameter."""
    return request.param


@pytest.fixture(params=DEVICES)
def device(request):
    """The CuPy backend: over its double, and on a real device."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if "SPARSECLUST_DATA" not in os.environ:
        pytest.skip("needs real data: set SPARSECLUST_DATA to a folder with graphs/ and files/")
    return Path(os.environ["SPARSECLUST_DATA"])
