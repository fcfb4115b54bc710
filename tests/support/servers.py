"""Start-up steps shared by the temporary database servers."""

import os
import shutil
import time

_STARTUP_TIMEOUT_SECONDS = 60


def get_process_options(directory):
    """Return the `subprocess` options for a server in `directory`. Servers refuse to be root."""
    if os.geteuid() != 0:
        return {"cwd": directory}
    shutil.chown(directory, "nobody")
    return {"cwd": directory, "user": "nobody", "extra_groups": []}


def connect_with_retry(connect, error_type, server):
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        try:
            return connect()
        except error_type:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
