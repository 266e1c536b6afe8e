"""Progress bars, on stderr."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

_DELAY = 2.0  # seconds before a bar that nobody asked for appears


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread would outlive the fit


def track[Step](
    steps: Iterable[Step], description: str, progress: bool | None = None
) -> Iterable[Step]:
    """Show a bar over `steps`: always, never, or (None) on a terminal once they prove slow."""
    if not (sys.stderr and (sys.stderr.isatty() if progress is None else progress)):
        return steps
    return _Bar(steps, desc=description, delay=0 if progress else _DELAY, leave=bool(progress))
