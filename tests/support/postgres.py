"""A temporary PostgreSQL server that listens only on a Unix socket in a private directory."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from servers import connect_with_retry, get_process_options


def find_postgres_directory():
    """Return the directory of the server binaries, or None. Debian does not put them on PATH."""
    initdb_paths = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return Path(initdb_paths[0]).resolve().parent if initdb_paths[0] else None


@contextmanager
def connect_to_temporary_server():
    """Start a server, yield a connection to it, and stop the server on exit."""
    with tempfile.TemporaryDirectory() as directory:
        process_options = get_process_options(directory)
        data_arguments = ["-D", f"{directory}/data"]
        initdb_arguments = [
            "--no-sync",
            "--auth=trust",
            "--username=tests",
            "--no-locale",
            "-E",
            "UTF8",
        ]
        subprocess.run(
            [find_postgres_directory() / "initdb", *data_arguments, *initdb_arguments],
            check=True,
            stdout=subprocess.DEVNULL,
            **process_options,
        )
        command = [
            find_postgres_directory() / "postgres",
            *data_arguments,
            "-F",
            "-h",
            "",
            "-k",
            directory,
            "-p",
            "5432",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **process_options) as server:
            try:
                with connect_with_retry(
                    lambda: psycopg.connect(
                        host=directory, port=5432, user="tests", dbname="postgres", autocommit=True
                    ),
                    psycopg.OperationalError,
                    server,
                ) as connection:
                    connection.execute("SET jit = off")
                    yield connection
            finally:
                server.terminate()
