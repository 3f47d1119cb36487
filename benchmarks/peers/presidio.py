"""Presidio, if presidio-analyzer, presidio-anonymizer and an English spaCy model are installed."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

ENTITIES = [
    "EMAIL_ADDRESS",
    "PHONE_NUMBER",
    "CREDIT_CARD",
    "IBAN_CODE",
    "IP_ADDRESS",
    "MAC_ADDRESS",
    "US_SSN",
]
SPACY_MODEL = next(filter(find_spec, ["en_core_web_lg", "en_core_web_sm"]), None)


def is_installed() -> bool:
    return bool(SPACY_MODEL and find_spec("presidio_analyzer") and find_spec("presidio_anonymizer"))


class Presidio:
    """With its default recognizers and threshold. Without spaCy's model it finds no names."""

    def __init__(self, with_spacy_model: bool, entities: Sequence[str] = ENTITIES) -> None:
        import spacy
        import tldextract
        from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
        from presidio_analyzer.nlp_engine import SpacyNlpEngine
        from presidio_anonymizer import AnonymizerEngine

        logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)
        # Use the bundled list of domain suffixes, and download none.
        tldextract.tldextract.TLD_EXTRACTOR = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
        engine = SpacyNlpEngine()
        engine.nlp = {"en": spacy.load(SPACY_MODEL) if with_spacy_model else spacy.blank("en")}
        self._analyzer = BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=engine))
        self._anonymizer = AnonymizerEngine()
        self._entities = list(entities)

    def find(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        return [[(result.start, result.end) for result in results] for results in self._analyze(texts)]

    def mask_batch(self, texts: Sequence[str]) -> list[str]:
        analyzed = zip(texts, self._analyze(texts), strict=True)
        return [self._anonymizer.anonymize(text, results).text for text, results in analyzed]

    def _analyze(self, texts: Sequence[str]) -> list[list[Any]]:
        return self._analyzer.analyze_iterator(texts, "en", batch_size=256, entities=self._entities)
