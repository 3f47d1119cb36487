"""A model's knowledge, lists and rules in Redis: once each, however many states and snapshots use them.

NAME:resource:<digest>   a resource, in chunks
"""

from collections.abc import Iterator, Mapping

from spanwatch.labeling.features.annotator import digest_of
from spanwatch_services.model_store.redis_blobs import CHUNK_BYTES, Storage


def resource_key(digest: str) -> str:
    return f"resource:{digest}"


class ResourceStore(Mapping[str, bytes]):
    """By digest. Each lookup reads Redis, and raises Damaged if the resource is not there whole."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __getitem__(self, digest: str) -> bytes:
        resource = b"".join(self._storage.read_chunks(resource_key(digest)))
        if digest_of(resource) != digest:
            raise self._storage.damaged(resource_key(digest))
        return resource

    def __iter__(self) -> Iterator[str]:
        raise TypeError("resources are looked up by digest, and never listed")

    def __len__(self) -> int:
        raise TypeError("resources are looked up by digest, and never listed")

    def missing(self, resources: Mapping[str, bytes]) -> dict[str, bytes]:
        """Those that Redis lacks, wholly or in part."""
        return {
            digest: resource
            for digest, resource in resources.items()
            if self._chunks(digest) != -(-len(resource) // CHUNK_BYTES)
        }

    def write(self, resources: Mapping[str, bytes]) -> None:
        """Each appears whole or not at all. Write them before anything that names them."""
        for digest, resource in resources.items():
            with (
                self._storage.staged("resource", resource) as blob,
                self._storage.change(adopt=blob) as change,
            ):
                key = self._storage.key(resource_key(digest))
                change.rename(self._storage.key(blob.key), key)
                change.persist(key)

    def _chunks(self, digest: str) -> int:
        with self._storage.attempt():
            return self._storage.client.hlen(self._storage.key(resource_key(digest)))
