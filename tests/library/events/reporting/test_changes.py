"""Where stopped phrases came from, against a slow, obvious version."""

import random

import numpy as np
import pytest

from spanwatch.events.baselines.averages import TALLY
from spanwatch.events.reporting.changes import _origins
from spanwatch.events.statistics.significance import FOUND
from spanwatch.suffix_tree.tree_kernels import NODE


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("seed", range(20))
def test_a_stop_has_the_stream_of_its_document_and_the_frame_that_last_held_it(seed, step):
    rng = random.Random(seed)
    streams, sizes = rng.randint(1, 4), [rng.randint(1, 5) for _ in range(rng.randint(1, 12))]
    stream = np.array([rng.randrange(streams) for _ in sizes], np.int32)
    owners = [document for document, size in enumerate(sizes) for _ in range(size * step)]
    nodes, tally, found = np.zeros(30, NODE), np.zeros(30, TALLY), np.zeros(seed, FOUND)
    nodes["position"], tally["seen"] = rng.choices(range(len(owners)), k=30), rng.choices(range(9), k=30)
    found["node"], found["log_p"] = rng.sample(range(30), seed), rng.choices([-6, -5, -4], k=seed)

    wanted = []
    for node, log_p in found[["node", "log_p"]].tolist():
        if log_p <= -5:
            document = owners[nodes["position"][node]]
            wanted.append((tally["seen"][node], stream[document], document))
    groups, documents = _origins(found, -5.0, nodes, tally, np.cumsum([0, *sizes]), step, stream, streams)
    assert list(zip(*divmod(groups, streams), documents, strict=True)) == wanted
