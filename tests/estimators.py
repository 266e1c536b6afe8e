"""The estimators that the shared suites run through. List each new one here."""

from sparseclust import AGCHK

ESTIMATORS = [
    AGCHK(max_order=4),
]
