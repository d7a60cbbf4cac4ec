"""A dataset from a SQLite query. A refresh runs the query again.

    export ORDERS_DB=shop.db PYTHONPATH=examples
    shardwright build --source-function sqlite_orders:customers out \\
        --label-column churned --id-column id
    shardwright refresh out

The database has the tables customers(id, country, churned) and orders(customer_id, amount).
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import shardwright as sw

QUERY = """
    SELECT customers.id, country, churned, COUNT(amount) AS orders, AVG(amount) AS mean_amount
    FROM customers LEFT JOIN orders ON orders.customer_id = customers.id
    GROUP BY customers.id
"""


@sw.source
def customers() -> Iterator[sqlite3.Row]:
    address = Path(os.environ["ORDERS_DB"]).resolve().as_uri()
    with closing(sqlite3.connect(f"{address}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        yield from database.execute(QUERY)
