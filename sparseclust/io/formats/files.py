"""The bytes and the text of a file, which may be compressed."""

import os
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import chardetng_py
import webencodings
from fsspec.compression import compr
from fsspec.utils import infer_compression

from sparseclust.io.account import listed
from sparseclust.io.options import option

MAX_BYTES = 4 << 30
_HELD_BYTES = 256 << 20  # of a compressed file, before its size is known
_SAMPLE_LINES = 5000  # the detector reads 12 MB a second
_ARCHIVE = "it is an archive. Unpack it, and name its edge list and its node table"
_PICKLE = "it is a pickle, which could run code. Save the data as CSV, Parquet or npz"
# Several of these would pass for a list of edges, and be read as another graph.
_OTHER_GRAPHS = [".dot", ".gv", ".tgf", ".gdf", ".dl", ".vna", ".lgl", ".metis", ".xgmml", ".cx"]
_REFUSALS = {
    ".tar": _ARCHIVE,
    ".tgz": _ARCHIVE,
    ".7z": _ARCHIVE,
    **dict.fromkeys([".pkl", ".pickle", ".gpickle", ".pt", ".joblib"], _PICKLE),
    **dict.fromkeys(_OTHER_GRAPHS, "save it as GraphML, or as a list of edges"),
}


def as_path(source: Any) -> Path | None:
    """Return the path that a source is, or None if it is an object in memory."""
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def format_of(path: Path) -> str:
    """Give the suffix that names a file's format, in lower case, looking past compression."""
    if path.is_dir():  # as Spark and Dask write one table
        return ".parquet" if any(path.rglob("*.parquet")) else ""
    return (Path(path.stem) if infer_compression(path.name) else path).suffix.lower()


def check_readable(path: Path) -> None:
    """Say why a path is nothing that a reader could open."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_dir() and format_of(path) != ".parquet":
        raise ValueError(
            f"{path} is a folder, and not one of Parquet files. Name a file; if the folder holds "
            "the parts of one table, join them first."
        )
    if path.name.startswith("ind.") and path.name.count(".") >= 2 and path.suffix != ".csv":
        raise ValueError(
            f"{path} is one of the parts of a Planetoid graph. Load them together, with "
            f"sparseclust.datasets.load({path.name.split('.')[1]!r}, folder=...)."
        )
    if reason := _REFUSALS.get(format_of(path)):
        raise ValueError(f"Cannot read {path}: {reason}.")


@contextmanager
def reading(path: Path, format_name: str) -> Iterator[None]:
    """Report whatever a format's library raises on a damaged file as one error."""
    try:
        yield
    except ImportError, PermissionError:
        raise
    except Exception as error:  # each library has its own classes, and leaks built-in ones
        raise ValueError(f"Cannot read {path} as {format_name}: {error}") from error


def read_bytes(path: Path) -> bytes:
    """Read a file, and decompress it if its suffix says so."""
    compression = infer_compression(path.name)
    if compression is None and path.stat().st_size <= MAX_BYTES:
        return path.read_bytes()
    with reading(path, f"a {path.suffix} file"), path.open("rb") as packed:
        member = {"filename": _only_member(path)} if compression == "zip" else {}
        file = compr[compression](packed, mode="rb", **member)
        if compression and len(content := file.read(_HELD_BYTES)) < _HELD_BYTES:
            return content
        file.seek(MAX_BYTES)  # which keeps nothing of what it passes
        if not file.read(1):
            file.seek(0)
            return file.read()
    raise ValueError(f"{path} holds more than {MAX_BYTES >> 30} GB; save it as Parquet or npz.")


def binary_source(path: Path) -> Path | BytesIO:
    """Give a library what it can read: the path itself, unless the file is compressed."""
    return BytesIO(read_bytes(path)) if infer_compression(path.name) else path


def read_utf8(path: Path, encoding: str | None, notes: list[str]) -> bytes:
    """Read text as UTF-8. Accents are composed, so that equal names from two systems are equal."""
    content = read_bytes(path)
    if encoding is None and content.isascii():  # it is UTF-8 as it stands: spare three copies
        return content
    with reading(path, f"text ({option('encoding')} names its encoding)"):
        text = content.decode(encoding) if encoding else _decode(content, path, notes)
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff")).encode()


def _decode(content: bytes, path: Path, notes: list[str]) -> str:
    """Decode as Firefox does: by the byte-order mark, or else by its detector."""
    sample = b"".join(islice((x for x in BytesIO(content) if not x.isascii()), _SAMPLE_LINES))
    # So few signs show no language: unless the detector expects English, "£5" is Polish "Ł5".
    region = b"uk" if sum(byte > 127 for byte in set(sample)) < 4 else None
    guess = chardetng_py.detect(sample, allow_utf8=True, tld=region).replace("cp", "windows-")
    text, found = webencodings.decode(content, guess, errors="strict")
    if found.name != "utf-8":
        notes.append(f"{path} was read as {found.name}; {option('encoding')} names another.")
    return text


def _only_member(path: Path) -> str:
    """Name the one file in a zip archive."""
    with zipfile.ZipFile(path) as archive:
        names = [x for x in archive.namelist() if not (x.startswith("__MACOSX/") or x[-1] == "/")]
    if len(names) != 1:
        raise ValueError(f"{_ARCHIVE}. It holds {listed(names)}.")
    return names[0]
