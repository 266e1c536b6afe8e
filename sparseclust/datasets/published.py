"""The four graphs of the AGCHK paper, from a download or a local folder."""

from operator import itemgetter
from os import PathLike
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from sparseclust.datasets import planetoid
from sparseclust.datasets.synthetic import LabelledGraph
from sparseclust.parameters import check_choice

NAMES = ("cora", "citeseer", "pubmed", "wiki")

_GITHUB = "https://raw.githubusercontent.com"
_PLANETOID_URL = f"{_GITHUB}/tkipf/gcn/39a4089fe72ad9f055ed6fdb9746abdcfebc4d81/gcn/data/"
_WIKI_URL = f"{_GITHUB}/karenlatong/AGC-master/7425be3b6b9cc2b0adaf65b184f3cbb9beb1af7b/"


def load(
    name: str,
    folder: str | PathLike[str] | None = None,
    *,
    cache: str | PathLike[str] | None = None,
    mirror: str | None = None,
) -> LabelledGraph:
    """Load a published benchmark graph.

    Parameters
    ----------
    name : {"cora", "citeseer", "pubmed", "wiki"}
    folder : path, optional
        Read the original files (``ind.cora.allx`` and its kin, or ``wiki.mat``) from this folder
        or a subfolder of it. Nothing is downloaded or written.
    cache : path, optional
        Where downloads are kept; by default, the user's cache folder.
    mirror : str, optional
        The address of a folder that holds the same files, in place of their authors' repositories.
        Downloads from anywhere must match their SHA-256 checksums.

    Returns
    -------
    LabelledGraph

    Examples
    --------
    >>> A, X, y = load("cora")  # doctest: +SKIP
    """
    name = name.lower() if isinstance(name, str) else name
    check_choice("name", name, NAMES)

    def locate(file: str, url: str) -> Path:
        return _download(file, mirror or url, cache) if folder is None else _find(file, folder)

    if name == "wiki":
        return _read_mat(locate("wiki.mat", _WIKI_URL))
    return planetoid.read_planetoid(
        {part: locate(f"ind.{name}.{part}", _PLANETOID_URL) for part in planetoid.PARTS}
    )


def _find(file: str, folder: str | PathLike[str]) -> Path:
    root = Path(folder).expanduser()
    for path in (root / file, *sorted(root.glob(f"*/{file}"))):
        if path.is_file():
            return path
    raise FileNotFoundError(f"{file} is not in {root}, nor in a subfolder of it.")


def _download(file: str, url: str, cache: str | PathLike[str] | None) -> Path:
    import pooch  # slow to import, and not needed offline

    store = pooch.create(Path(cache or pooch.os_cache("sparseclust")), url)
    store.load_registry(Path(__file__).with_name("checksums.txt"))
    try:
        return Path(store.fetch(file))
    except OSError as error:
        raise OSError(
            f"Could not download {store.get_url(file)} ({error}). Without a network, put the "
            "files in a folder and pass it as folder=..."
        ) from error


def _read_mat(path: Path) -> LabelledGraph:
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            edges, words, classes = itemgetter("W", "fea", "gnd")(loadmat(file, spmatrix=False))
        except Exception as error:  # SciPy's reader has many kinds, and none names the file
            raise ValueError(f"{path} is not a MATLAB file with W, fea and gnd.") from error
    adjacency, features = (csr_array(matrix, dtype=np.float32) for matrix in (edges, words))
    _, labels = np.unique(classes.ravel(), return_inverse=True)
    return LabelledGraph(adjacency, features, labels)
