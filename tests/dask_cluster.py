import socket
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client

from tests.support import process


@contextmanager
def dask_cluster(parent, count):
    """A scheduler and worker processes, in a folder of their own. Yields the table for study.toml, and the workers."""
    (folder := parent / "cluster").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    dask, quiet = (
        (sys.executable, "-m", "dask"),
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    with ExitStack() as stack:
        options = {"cwd": folder, "stdout": stack.enter_context((folder / "log").open("w"))}
        stack.enter_context(process(*dask, "scheduler", "--port", port, *quiet, **options))
        worker = (*dask, "worker", address, "--nthreads", 1, "--no-nanny", *quiet)
        workers = [stack.enter_context(process(*worker, **options)) for _ in range(count)]
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=90)
        yield f'[dask]\nscheduler = "{address}"', workers
