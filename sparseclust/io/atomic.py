"""Outputs that are written whole or not at all, and never over an input."""

import errno
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

type PathLike = str | os.PathLike[str]

_DRAFT = ".sparseclust-draft-"
_OWNER = re.compile(rf"{re.escape(_DRAFT)}(?P<host>[0-9a-f]{{8}})-(?P<process>\d{{1,9}})-")
_HOST = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_ABANDONED_SECONDS = 24 * 3600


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
    """Provide a draft, with the same suffix, that takes the place of `path` if no error occurs.

    An `OSError` that names the draft, or no file at all, is raised with the name of `path`.
    """
    check_outputs([path], inputs)
    final = Path(path).expanduser().resolve()
    _remove_abandoned_drafts(final.parent)
    mark = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}"
    draft = final.with_name(f"{_DRAFT}{mark}{''.join(Path(path).suffixes[-2:])}")
    try:
        draft.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, draft)  # a private file stays private
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename is not None and draft.name not in str(error.filename):
            raise
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno or errno.EIO, reason, os.fspath(path)) from error
    finally:
        with suppress(OSError):  # must not hide the first error; a later write tries again
            draft.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete what killed processes have left. Those of other machines are told by their age."""
    import psutil

    for draft in folder.glob(f"{_DRAFT}*"):
        if owner := _OWNER.match(draft.name):
            is_orphan = owner["host"] == _HOST and not psutil.pid_exists(int(owner["process"]))
            with suppress(OSError):  # it is gone already, or is another user's
                if is_orphan or time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
