"""A tiny made-up model folder, whose embeddings know which words are fruits and which are tools."""

import json
import random
from itertools import product

import numpy as np
from safetensors.numpy import save_file

_WORDS = ["".join(letters) for letters in product("bdfgklmnp", "aeiou", "rstvz", "aeiou")]
random.Random(0).shuffle(_WORDS)
FRUITS, TOOLS, OTHERS = _WORDS[:100], _WORDS[100:200], _WORDS[200:300]


def write_model_folder(folder):
    rng = np.random.default_rng(0)
    pieces = ["[PAD]", "##s", *FRUITS, *TOOLS, *OTHERS]
    centers = np.repeat(rng.normal(size=(4, 24)), [2, 100, 100, 100], axis=0)
    embeddings = (centers + 0.5 * rng.normal(size=centers.shape)).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file({"bert.embeddings.word_embeddings.weight": embeddings}, folder / "model.safetensors")
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return folder


def shopping(count, seed=0, unseen=False):
    """Five words in random order, so that only the words themselves tell their labels."""
    rng, half = random.Random(seed), slice(50, 100) if unseen else slice(50)
    records = []
    for _ in range(count):
        words = [(rng.choice(FRUITS[half]), "fruit"), (rng.choice(TOOLS[half]), "tool")]
        words += [(word, None) for word in rng.sample(OTHERS[half], 3)]
        rng.shuffle(words)
        spans = [(5 * at, 5 * at + 4, label) for at, (_, label) in enumerate(words) if label]
        records.append((" ".join(word for word, _ in words), spans))
    return records
