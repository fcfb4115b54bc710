"""A temporary MariaDB server that listens only on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pymysql
from servers import connect_with_retry, get_process_options

# Debian puts the server in /usr/sbin, which a user's PATH may lack.
SERVER_PATH = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextmanager
def connect_to_temporary_server():
    """Start a server, yield a connection to it, and stop the server on exit."""
    assert SERVER_PATH, "MariaDB is not installed"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        process_options, password = get_process_options(directory), secrets.token_hex()
        common_arguments = ["--no-defaults", f"--datadir={directory}/data"]
        subprocess.run(
            ["mariadb-install-db", *common_arguments, "--skip-test-db"],
            check=True,
            capture_output=True,
            **process_options,
        )
        Path(directory, "init.sql").write_text(
            "CREATE DATABASE tests CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON tests.* TO tests@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        )
        command = [SERVER_PATH, *common_arguments, "--bind-address=127.0.0.1", f"--port={port}"]
        command += [f"--socket={directory}/socket", f"--init-file={directory}/init.sql"]
        login = {"user": "tests", "password": password, "database": "tests"}
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **process_options) as server:
            try:
                with connect_with_retry(
                    lambda: pymysql.connect(host="127.0.0.1", port=port, **login),
                    pymysql.OperationalError,
                    server,
                ) as connection:
                    yield connection
            finally:
                server.terminate()
