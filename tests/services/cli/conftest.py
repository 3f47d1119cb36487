import json
from itertools import islice

import pytest

from spanwatch_services.demo.orders import order_messages


@pytest.fixture(scope="session")
def orders(tmp_path_factory, run):
    """A folder with train.jsonl, test.jsonl, and the model of the first."""
    folder = tmp_path_factory.mktemp("orders")
    lines = [json.dumps(record) + "\n" for record in islice(order_messages(seed=1), 500)]
    (folder / "train.jsonl").write_text("".join(lines[:300]))
    (folder / "test.jsonl").write_text("".join(lines[300:]))
    run("train", "train.jsonl", "--out", "model", cwd=folder)
    return folder
