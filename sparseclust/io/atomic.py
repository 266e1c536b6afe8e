"""Outputs that are written whole or not at all, and never over an input."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse outputs that cannot be written, or that would destroy an input or each other."""
    taken = {Path(path).expanduser().resolve(): "an input" for path in inputs}
    for output in outputs:
        path = Path(output).expanduser().resolve()
        if path.exists() and not path.is_file():
            raise ValueError(f"{output} is a folder or a device; name a file to write.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {output}: there is no folder {path.parent}.")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise PermissionError(f"Cannot write {output}: permission denied.")
        for other, role in taken.items():
            if path == other or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"{output} is {role} too; choose another name for the output.")
        taken[path] = "another output"


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Provide a draft, with the same suffix, that takes the place of `path` if no error occurs."""
    check_outputs([path], inputs)
    final = Path(path).expanduser().resolve()
    draft = final.with_name(f".{uuid.uuid4().hex}{''.join(Path(path).suffixes[-2:])}")
    try:
        draft.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, draft)  # a private file stays private
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
