"""Model files of each format, which later releases must open.

Once a format has been released, its samples never change. To write those of a new format:

    python -m tests.library.labeling.stored_samples
"""

import json
import lzma
from pathlib import Path

import numpy as np

from spanwatch.labeling import Snapshot, envelope
from tests.library.labeling.examples import marks, orders, trained

SAMPLES = Path(__file__).parent / "samples"
OPTIONS = {
    "default": {},
    "chars-window": {"tokens": "chars", "window": 8},
    "paper": {"paper": True},
    "lists-rules": {"lists": {"city": ["Dayton"]}, "rules": {"day": "[A-Z][a-z]+day"}},
}


def sample_facts(model):
    """The spans are those of the exact search, so that they test the model and not the beam."""
    summary, snapshot = model.summary(), Snapshot.from_bytes(model.snapshot().to_bytes(), model.resources())
    beam = snapshot._compiled.beam._replace(width=np.inf, kinds=256)
    snapshot._compiled = snapshot._compiled._replace(beam=beam)
    spans = marks(snapshot.label("Please ship 2 lamps to 12 Oak St, Dayton by Friday"))
    return json.loads(json.dumps([model.counts_digest(), summary["records"], summary["labels"], spans]))


if __name__ == "__main__":
    facts = {}
    for name, options in OPTIONS.items():
        model = trained(orders(6), **options)
        (SAMPLES / f"{envelope.VERSION}-{name}.model.xz").write_bytes(lzma.compress(model.to_bytes()))
        facts[name] = sample_facts(model)
    (SAMPLES / f"{envelope.VERSION}.json").write_text(json.dumps(facts) + "\n")
