import os
from pathlib import Path

import numpy as np
import pytest
from strict import StrictBackend


@pytest.fixture(params=["cpu", StrictBackend], ids=["cpu", "strict"])
def backend(request):
    """Each value of the `backend` parameter that can run here."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if "SPARSECLUST_DATA" not in os.environ:
        pytest.skip("needs real data: set SPARSECLUST_DATA to a folder with graphs/ and files/")
    return Path(os.environ["SPARSECLUST_DATA"])
