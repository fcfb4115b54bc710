"""Run one action for cluster.py, which times the whole process, including cluster startup.

python benchmarks/cluster_runs.py dask|traffic|spark|spark-evaluate DATA MODEL DEPTH
"""

import os
import resource
import sys
import time
from contextlib import contextmanager
from functools import partial

MAX_BINS = 255


def fit_on_dask(
    table_path, model_path, max_depth, decorator=lambda start_cluster: start_cluster, progress=None
):
    """Fit like `fit --cluster local`, including TLS, but on two workers limited to 1 GB each.

    `decorator` wraps the function that starts the cluster.
    """
    import treecli
    from treecli.cluster.runtime import connection
    from treecli.observer import Observer

    connection.start_local_cluster = decorator(partial(connection.start_local_cluster, 2, "1GB"))
    options = {"max_depth": max_depth, "prune": "none", "folds": 0}
    observer = Observer(lambda note: None, progress)
    treecli.fit(table_path, cluster="local", observer=observer, **options).save(model_path)


def measure_traffic(table_path, model_path, max_depth):
    """Print the seconds, MB sent by workers and peak worker MB of each stage and tree level."""
    from distributed import Client

    clients = []
    current_stage = {"name": "Starting workers", "time": time.perf_counter(), "sent": 0}

    def get_worker_metrics(dask_worker):
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return dask_worker.transfer_outgoing_bytes_total, peak_megabytes

    def begin_stage(name):
        if name != current_stage["name"] and clients:
            sent_bytes, worker_peaks = zip(
                *clients[0].run(get_worker_metrics).values(), strict=True
            )
            seconds = time.perf_counter() - current_stage["time"]
            stage_bytes = sum(sent_bytes) - current_stage["sent"]
            print(
                f"{current_stage['name']}\t{seconds:.2f}\t"
                f"{stage_bytes / 1e6:,.2f}\t{max(worker_peaks):,.0f}"
            )
            current_stage.update(name=name, time=time.perf_counter(), sent=sum(sent_bytes))

    def report_progress(stage, fraction):
        # Tree growth reports its progress as level / max_depth.
        level = min(round((fraction or 0) * max_depth), max_depth - 1)
        begin_stage(f"Growing depth {level}" if stage == "Growing" else stage)

    def add_monitoring(start_cluster):
        @contextmanager
        def start_monitored_cluster():
            with start_cluster() as cluster, Client(cluster, set_as_default=False) as client:
                clients.append(client)
                yield cluster
                begin_stage("Finished")

        return start_monitored_cluster

    fit_on_dask(table_path, model_path, max_depth, add_monitoring, report_progress)


def read_spark_frame(table_path):
    """Read the CSV with an explicit schema, so that Spark needs no type inference pass."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.memory": "16g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    with open(table_path) as file:  # noqa: PTH123
        *feature_names, target_name = file.readline().strip().split(",")
    schema = ", ".join([*(f"{name} double" for name in feature_names), f"{target_name} string"])
    frame = spark.read.csv(table_path, schema, header=True)
    frame = frame.withColumn("label", (frame[target_name] == "k1").cast("double"))
    frame = frame.withMetadata("label", {"ml_attr": {"type": "nominal", "num_vals": 2}})
    assembler = VectorAssembler(inputCols=feature_names, outputCol="features")
    return assembler.transform(frame).select("features", "label")


def fit_on_spark(table_path, model_path, max_depth):
    from pyspark.ml.classification import DecisionTreeClassifier

    # Cached because Spark makes several passes over its input to bin it.
    frame = read_spark_frame(table_path).cache()
    DecisionTreeClassifier(maxDepth=max_depth, maxBins=MAX_BINS).fit(
        frame
    ).write().overwrite().save(model_path)


def evaluate_spark_model(table_path, model_path, _max_depth):
    """Print the saved tree's leaf count and its accuracy on `table_path`."""
    from pyspark.ml.classification import DecisionTreeClassificationModel

    frame, tree = read_spark_frame(table_path), DecisionTreeClassificationModel.load(model_path)
    correct_count = tree.transform(frame).where("prediction = label").count()
    print((tree.numNodes + 1) // 2, correct_count / frame.count())


if __name__ == "__main__":
    actions = {
        "dask": fit_on_dask,
        "traffic": measure_traffic,
        "spark": fit_on_spark,
        "spark-evaluate": evaluate_spark_model,
    }
    actions[sys.argv[1]](sys.argv[2], sys.argv[3], int(sys.argv[4]))
