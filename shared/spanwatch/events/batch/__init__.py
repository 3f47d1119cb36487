"""Whole collections of documents, run through a detector."""
