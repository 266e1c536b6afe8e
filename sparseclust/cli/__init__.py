"""The command line: a thin layer over `sparseclust.cluster`, which it imports only to run."""

import gc
import sys

from sparseclust.extras import needs_extra


def main() -> None:
    """Run the ``sparseclust`` command."""
    # Importing libraries makes many objects and no garbage. Searching it takes a fifth of the time.
    gc.set_threshold(100_000)
    try:
        with needs_extra("The command line"):
            from sparseclust.cli.commands import commands
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}")
    try:
        commands(prog_name="sparseclust")
    finally:
        gc.freeze()  # which spares the interpreter one more search as it exits
