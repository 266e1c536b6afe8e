"""The command line: a thin layer over `sparseclust.cluster`, which it imports only to run."""

import sys

from sparseclust.extras import needs_extra


def main() -> None:
    """Run the ``sparseclust`` command."""
    try:
        with needs_extra("The command line"):
            from sparseclust.cli.commands import commands
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}")
    commands(prog_name="sparseclust")
