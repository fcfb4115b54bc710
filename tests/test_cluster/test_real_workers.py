"""Integration tests with Dask worker processes on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from clusters import (
    assert_same_tree,
    make_mixed_table,
    round_json_numbers,
    start_loopback_cluster,
    write_csv,
)
from distributed import Client, Security

import treecli
from treecli.cluster import ClusterError, fitting
from treecli.cluster.growing import growth, shards
from treecli.cluster.reading import partitions
from treecli.cluster.runtime import cluster as cluster_module
from treecli.cluster.runtime import connection, local
from treecli.core.workers import WorkerPool
from treecli.observer import Observer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UNPRUNED_OPTIONS = {"algo": "cart", "prune": "none", "folds": 0}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.fixture(scope="module")
def dask_cluster():
    with start_loopback_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def scheduler_address(dask_cluster):
    return dask_cluster.scheduler_address


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 6_000)
    monkeypatch.setattr(shards, "SHARD_CELLS", 1_500)
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 0)


@pytest.fixture
def client(scheduler_address):
    with Client(scheduler_address, set_as_default=False) as client:
        yield client


def test_heterogeneous_input_files_give_the_same_tree_as_one_file(
    cli, scheduler_address, monkeypatch
):
    monkeypatch.setattr(growth, "SUBTREE_CELLS", 1_200)
    frame = make_mixed_table(0, class_count=3).sort_values("y")
    # Much of the text is quoted and has newlines, so partition boundaries must respect quoting.
    frame.insert(0, "remark", frame["colour"].fillna("none") + ' "said"\nand so' * 4)
    Path("inputs").mkdir()
    write_csv(frame[:0], "inputs/0.csv")
    write_csv(frame[:100], "inputs/1.csv")
    Path("inputs/2.csv").touch()
    write_csv(frame[100:330][frame.columns[::-1]], "inputs/3.csv")
    frame[330:].to_parquet("inputs/4.parquet", index=False, row_group_size=30)
    assert frame.y[:100].nunique() == 1
    actual = treecli.fit("inputs", cluster=scheduler_address, **UNPRUNED_OPTIONS)
    assert_same_tree(actual, treecli.fit(write_csv(frame, "all.csv"), **UNPRUNED_OPTIONS))
    assert actual.rows == 400


def test_gain_evaluate_and_predict_match_single_machine(cli, scheduler_address):
    path = write_csv(make_mixed_table(1), "data.csv")
    cli(
        "fit",
        path,
        "--algo",
        "forest",
        "--trees",
        3,
        "--cluster",
        scheduler_address,
        "-o",
        "forest.json",
    )
    cli("fit", path, "--algo", "cart", "-o", "tree.json")
    for arguments in (("gain", path), ("evaluate", "forest.json", path)):
        actual = cli(*arguments, "--json", "--cluster", scheduler_address).json
        assert round_json_numbers(actual) == round_json_numbers(cli(*arguments, "--json").json)
    arguments = ("predict", "tree.json", path, "--append", "--proba", "--leaf", "--explain")
    assert cli(*arguments, "--cluster", scheduler_address).stdout == cli(*arguments).stdout
    cli("predict", "forest.json", path, "--cluster", scheduler_address, "-o", "out.parquet")
    expected = treecli.load("forest.json").predict(path)
    assert pd.read_parquet("out.parquet").prediction.tolist() == expected.tolist()


def test_error_names_file_and_line_of_first_malformed_row(cli, scheduler_address):
    lines = ['"two\nlines",1,p', *(f"x,{index},q" for index in range(3000))]
    lines[1500] = lines[2900] = "x,1"
    message = cli.expect_error(
        "fit", cli.write_table("\n".join(["a,b,y", *lines])), "--cluster", scheduler_address
    )
    assert "data.csv, line 1503" in message


def test_error_names_path_inaccessible_to_workers(cli, scheduler_address):
    message = cli.expect_error("gini", "absent.csv", "--cluster", scheduler_address)
    assert "cannot see" in message and "absent.csv" in message


def test_treecli_version_mismatch_on_a_worker_is_rejected(cli, scheduler_address, client):
    def set_version(version):
        import treecli

        treecli.__version__ = version

    worker = min(client.nthreads())
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        message = cli.expect_error(
            "fit", cli.write_table("a,y / 1,p"), "--cluster", scheduler_address
        )
    finally:
        client.run(set_version, treecli.__version__, workers=[worker])
    assert f"{worker} has treecli 0.0.1" in message and treecli.__version__ in message


def test_python_version_mismatch_is_rejected_before_any_task(
    cli, scheduler_address, client, monkeypatch
):
    def patch_python_version(is_patched):
        from distributed import versions

        original_function = vars(versions).setdefault(
            "original_get_system_info", versions.get_system_info
        )
        fake_system_info = original_function() | {"python": "3.14.2.final.0"}
        versions.get_system_info = fake_system_info.copy if is_patched else original_function

    worker = min(client.nthreads())
    client.run(patch_python_version, True, workers=[worker])
    monkeypatch.setattr(cluster_module.Cluster, "run_on_workers", None)
    try:
        message = cli.expect_error(
            "fit", cli.write_table("a,y / 1,p"), "--cluster", scheduler_address
        )
    finally:
        client.run(patch_python_version, False, workers=[worker])
    assert f"{worker} runs Python 3.14, and this is Python 3.15" in message


def test_keyboard_interrupt_cancels_all_tasks(cli, dask_cluster):
    def raise_interrupt(stage, fraction):
        if stage == "Growing" and fraction:
            assert dask_cluster.scheduler.tasks
            raise KeyboardInterrupt

    path, observer = write_csv(make_mixed_table(2), "data.csv"), Observer(progress=raise_interrupt)
    with pytest.raises(KeyboardInterrupt) as exception_info:
        treecli.fit(path, cluster=dask_cluster.scheduler_address, max_depth=3, observer=observer)
    # The traceback keeps the futures alive, so garbage collection cannot have released the tasks.
    assert wait_until(lambda: not dask_cluster.scheduler.tasks) and exception_info.traceback


def test_killing_a_worker_does_not_change_the_model(cli, scheduler_address, client):
    pids, killed_workers = client.run(os.getpid), []

    def kill_worker(stage, fraction):
        if stage == "Growing" and fraction and not killed_workers:
            keys_by_worker = client.has_what()
            killed_workers.append(
                max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
            )
            psutil.Process(pids[killed_workers[0]]).kill()

    path = write_csv(make_mixed_table(3, class_count=0), "data.csv")
    options = {"cluster": scheduler_address, "max_depth": 3, "weight": "w"}
    treecli.fit(path, **options).save("baseline.json")
    treecli.fit(path, **options, observer=Observer(progress=kill_worker)).save("killed.json")
    assert killed_workers
    assert Path("baseline.json").read_bytes() == Path("killed.json").read_bytes()


def test_error_names_address_of_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        message = cli.expect_error("fit", cli.write_table("a,y / 1,p"), "--cluster", address)
    assert f"Cannot reach a Dask scheduler at {address}" in message


def test_cluster_without_workers_raises_an_error(cli, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(cluster_module, "NO_WORKERS_TIMEOUT_SECONDS", 0)
    with start_loopback_cluster(0) as empty_dask_cluster:
        message = cli.expect_error(
            "fit", cli.write_table("a,y / 1,p"), "--cluster", empty_dask_cluster.scheduler_address
        )
        with Client(empty_dask_cluster, set_as_default=False) as client:
            cluster = cluster_module.Cluster(client, WorkerPool(1))
            with pytest.raises(ClusterError, match="lost all its workers"):
                cluster.get_result(cluster.submit(abs, -1))
    assert "no workers" in message


def test_local_cluster_requires_tls_credentials_and_has_no_http_routes(monkeypatch):
    monkeypatch.setattr(local, "WorkerPool", lambda thread_count: SimpleNamespace(thread_count=0))
    with local.start_local_cluster() as cluster:
        assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError):
            Client(cluster.scheduler_address, security=Security.temporary(), timeout=0.3)
        with closing(
            HTTPConnection("127.0.0.1", cluster.scheduler.http_server.port)
        ) as http_connection:
            http_connection.request("GET", "/health")
            assert http_connection.getresponse().status == 404


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C to a process group")
def test_local_cluster_listens_on_loopback_and_stops_on_sigint(cli, tmp_path):
    cli(
        "fit",
        write_csv(make_mixed_table(4, 9000), "data.csv"),
        "--max-depth",
        2,
        "-o",
        "model.json",
    )
    (temporary_directory := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "treecli", "predict", "model.json", "data.csv", "--append"]
    with subprocess.Popen(
        [*command, "--cluster", "local"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
    ) as process:
        # The output exceeds the pipe buffer, so the command blocks while its cluster is running.
        assert process.stdout.readline().startswith(b"size,")
        process_tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        listening_addresses = [
            socket_info.laddr.ip
            for tree_process in process_tree
            for socket_info in tree_process.net_connections()
            if socket_info.status == psutil.CONN_LISTEN
        ]
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate()
    assert set(listening_addresses) == {"127.0.0.1"} and len(process_tree) > 2
    assert (process.returncode, stderr) == (130, b"Error: Interrupted.\n")
    assert wait_until(lambda: not any(map(is_alive, process_tree)))
    assert not list(temporary_directory.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
