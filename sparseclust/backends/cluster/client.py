"""A client for programs that have none of their own."""

from dask import config
from distributed import Client


def connect() -> Client:
    """Connect to the scheduler at ``DASK_SCHEDULER_ADDRESS``, or else start a local cluster."""
    return Client() if config.get("scheduler-address", None) else Client(dashboard_address=None)
