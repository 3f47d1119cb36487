"""Building a table of words from the input embeddings of published models. No model is ever run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.knowledge import sources
from spanwatch.knowledge.table import VECTOR_ONE, WordTable
from spanwatch.knowledge.word_pieces import split_words, sum_pieces

_ENGLISH_WORDS = 250_000
_DIMENSIONS = 128
_FITTED_WORDS = 50_000  # Principal components are those of the commonest words.

# In nats: the log probability of a word that was never seen, and the edges of the classes of usage.
_UNSEEN = -21.0
_CAPITALIZATION_EDGES = (-3, -1.5, 0, 1.5)
_FREQUENCY_EDGES = (-20.9, -16, -14, -12, -10, -8)

# The log odds of a capital are one more element of a vector, beside each model's part of length 1.
_SURE_CASE, _CASE_WEIGHT = 4, 0.1

log = logging.getLogger("spanwatch")


def english() -> WordTable:
    """The commonest spellings, with vectors from three models, Brown clusters and usual capitalization."""
    log_probabilities = sources.read_lookup("en_lexeme_prob")
    words = sorted(filter(str.isalpha, log_probabilities), key=log_probabilities.__getitem__, reverse=True)
    words = words[:_ENGLISH_WORDS]
    lower, capitalized = _by_case(words, log_probabilities)
    clusters = _clusters(words, sources.read_lookup("en_lexeme_cluster"))

    # How each model spells a word, and how it marks a piece that is not a word's first.
    spellings = {
        sources.BERT: (words, "##"),
        sources.ROBERTA: ([f"Ġ{word}" for word in words], ""),  # Ġ is the space before a word.
        sources.MINILM: ([word.lower() for word in words], "##"),
    }
    parts = [(capitalized - lower).clip(-_SURE_CASE, _SURE_CASE)[:, None] * _CASE_WEIGHT]
    for step, (model, (spelled, continuation)) in enumerate(spellings.items(), 1):
        log.warning("Reading %s (%d of %d).", model.repository, step, len(spellings))
        folder = sources.download(model)
        pieces = split_words(spelled, sources.read_vocabulary(folder), continuation)
        embeddings = _principal_components(_unit_rows(sources.read_embeddings(folder)), _DIMENSIONS)
        parts.append(_unit_rows(sum_pieces(pieces, embeddings)))
    return WordTable("en", words, _stored_vectors(np.hstack(parts)), clusters, _usages(lower, capitalized))


def multilingual() -> WordTable:
    return from_folder(sources.download(sources.MULTILINGUAL_BERT), "multilingual")


def from_folder(folder: Path, name: str) -> WordTable:
    """The pieces of a WordPiece vocabulary that are whole words, with their vectors alone."""
    vocabulary, embeddings = sources.read_vocabulary(folder), sources.read_embeddings(folder)
    if not any(piece.startswith("##") for piece in vocabulary):
        raise SpanwatchError(f"{folder} has no WordPiece vocabulary; use a model of the BERT family")
    words = sorted(filter(_is_word, vocabulary), key=vocabulary.__getitem__)
    rows = [vocabulary[word] for word in words]
    if not rows or rows[0] < 0 or rows[-1] >= len(embeddings):
        raise SpanwatchError(f"the vocabulary in {folder} does not fit its embeddings")
    none = np.zeros(0, np.uint8)
    return WordTable(name, words, _stored_vectors(_unit_rows(embeddings[rows])), none, none)


def _is_word(piece: str) -> bool:
    """Not `##ing` or `[CLS]`. Many scripts write vowels as marks, which `isalpha` refuses."""
    return piece[:1].isalpha() and piece.isprintable()


def _clusters(words: Sequence[str], cluster_of: Mapping[str, int]) -> np.ndarray:
    """That of each word, or else of the word in another case."""
    forms = ((word, word.lower(), word.capitalize(), word.upper()) for word in words)
    return np.array([next(filter(None, map(cluster_of.get, own)), 0) for own in forms])


def _by_case(words: Sequence[str], log_probabilities: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Each word's log probability in lower case, and with a capital."""
    lower, title, upper = (
        np.array([log_probabilities.get(form, _UNSEEN) for form in map(recase, words)], np.float32)
        for recase in (str.lower, str.capitalize, str.upper)
    )
    return lower, np.maximum(title, upper)


def _usages(lower: np.ndarray, capitalized: np.ndarray) -> np.ndarray:
    """Classes from 1 up, by how much likelier each word is with a capital, and by how common it is."""
    capitalization = np.digitize(capitalized - lower, _CAPITALIZATION_EDGES)
    frequency = np.digitize(np.maximum(lower, capitalized), _FREQUENCY_EDGES)
    return 1 + capitalization * (len(_FREQUENCY_EDGES) + 1) + frequency


def _stored_vectors(vectors: np.ndarray) -> np.ndarray:
    """As `WordTable.vectors`."""
    dimensions = min(_DIMENSIONS, (vectors.shape[1] + 1) // 2 * 2)
    reduced = _unit_rows(_principal_components(vectors, dimensions - 1))
    stored = np.full((len(vectors), dimensions), VECTOR_ONE, np.int8)
    stored[:, :-1] = (reduced * (VECTOR_ONE * dimensions**0.5)).round().clip(-127, 127)
    return stored


def _principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    mean = vectors[:_FITTED_WORDS].mean(0)
    fitted = vectors[:_FITTED_WORDS] - mean
    axes = np.linalg.eigh(fitted.T @ fitted).eigenvectors[:, ::-1][:, :count].copy()
    return vectors @ axes - mean @ axes


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-9))
