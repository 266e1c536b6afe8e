"""``python -m sparseclust`` is the ``sparseclust`` command."""

from sparseclust.cli import main

if __name__ == "__main__":
    main()
