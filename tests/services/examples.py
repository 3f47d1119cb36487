"""Generated records, and the model that they make with no server involved."""

import itertools
import json

from spanwatch.labeling import Model
from spanwatch.parsing.parser import Parser
from spanwatch_services.demo.orders import order_messages


def orders(count, seed=0, **options):
    stream = itertools.islice(order_messages(seed=seed, **options), count)
    return [record | {"id": f"{seed}-{index}"} for index, record in enumerate(stream)]


def unlabeled(records):
    return [{"id": record["id"], "text": record["text"]} for record in records]


def teach(model, records):
    assert model.learn_batch([Parser().training(json.dumps(record).encode()) for record in records]) == []
    return model


def trained(records, **options):
    return teach(Model(**options), records)


def ids(records):
    return sorted(record["id"] for record in records)


def triples(record):
    return [(span["start"], span["end"], span["label"]) for span in record["spans"]]
