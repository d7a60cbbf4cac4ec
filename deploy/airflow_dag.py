"""Refresh a dataset every night, then prune it. For Airflow 3; change the two paths to yours."""

import shlex
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

# In an environment of its own, so that Airflow's pins and Beam's never meet.
SHARDWRIGHT = "/opt/shardwright/bin/shardwright"
DATASET = "/data/photos"


def command(*words: str) -> str:
    return shlex.join([SHARDWRIGHT, *words])


with DAG(
    "shardwright_refresh",
    schedule="15 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    # A retry is safe, and resumes from the parts that were finished.
    default_args={"retries": 2, "retry_delay": timedelta(minutes=10)},
) as dag:
    # If new data has drifted, the task fails, and its log has the command that accepts the change.
    refresh = BashOperator(
        task_id="refresh",
        bash_command=command("refresh", DATASET, "--append", "--on-drift", "stop"),
    )
    prune = BashOperator(task_id="prune", bash_command=command("prune", DATASET, "--keep", "7"))
    refresh >> prune
