"""Log templates in Redis, which all classifiers learn together.

A hash holds each template under its id, and a short list says which ids the latest changes touched. A
classifier catches up before each batch, and may write only if nobody else has since. So all of them agree
on every template, and there is no process that the others must wait for.
"""

import time
import uuid
from contextlib import suppress

import msgspec
from prometheus_client import Gauge

from spanwatch.log_templates import LogParser
from spanwatch.log_templates import storage as template_format
from spanwatch.log_templates.mining.miner import Miner
from spanwatch.log_templates.mining.template import Template
from spanwatch_services import stored_json
from spanwatch_services.errors import Conflict, RedisOutage
from spanwatch_services.log_parsers import make_parser
from spanwatch_services.logs import log
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.settings.settings import Settings

TEMPLATES, CHANGES = "templates", "templates:changes"
KEPT_CHANGES = 100  # A classifier that is further behind reads all templates again.
RETRY_SECONDS = 5

TEMPLATE_COUNT = Gauge("spanwatch_log_templates", "Log templates in use")


class _Change(msgspec.Struct):
    format: int
    version: str  # Random, so that no version comes twice, even after Redis has lost data.
    ids: list[str]
    number: int = 0  # One more than that of the change before it.


class TemplateStore:
    """One parser's view of the templates. It is a `SharedTemplates`."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._templates, self._changes = storage.key(TEMPLATES), storage.key(CHANGES)
        self._version: str | None = None  # The one that the miner has; None if Redis was empty.
        self._number = 0  # Of that version.
        self._retry_at: float | None = None  # None until Redis has answered once.

    def pull(self, miner: Miner) -> bool:
        """While Redis is away, lines of known templates still get their records."""
        if self._retry_at and time.monotonic() < self._retry_at and not miner.changed:
            return False
        try:
            with self._storage.attempt():
                has_changed = self._catch_up(miner)
        except RedisOutage as outage:
            if self._retry_at is None or miner.changed:
                raise
            log.warning("%s; going on with the templates that are known", outage)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return False
        self._retry_at = 0.0
        TEMPLATE_COUNT.set_function(miner.templates.__len__)
        return has_changed

    def push(self, miner: Miner) -> bool:
        kept = {id: _encode(miner.templates[id]) for id in miner.changed if id in miner.templates}
        ended = miner.changed - kept.keys()
        change = _Change(template_format.FORMAT, uuid.uuid4().hex, sorted(miner.changed), self._number + 1)
        with suppress(Conflict):
            with self._storage.change(CHANGES) as transaction:
                if self._latest_version() != self._version:
                    raise Conflict("another classifier has changed the templates")
                if self._version is None:
                    transaction.unlink(self._templates)
                if kept:
                    transaction.hset(self._templates, mapping=kept)
                if ended:
                    transaction.hdel(self._templates, *ended)
                transaction.rpush(self._changes, msgspec.json.encode(change))
                transaction.ltrim(self._changes, -KEPT_CHANGES, -1)
            self._version, self._number = change.version, change.number
            return True
        return False

    def read_all(self) -> list[Template]:
        with self._storage.attempt():
            stored = dict(self._storage.client.hscan_iter(self._templates, count=500))
        return sorted(map(template_format.decode_template, stored.values()), key=lambda each: each.created)

    def _catch_up(self, miner: Miner) -> bool:
        """What is read may be newer than the version. A write then fails, and the next pull mends it."""
        latest = self._latest_version()
        if latest is None:  # Redis is new, or has lost its data: it gets what the miner has.
            self._version, self._number = None, 0
            miner.changed.update(miner.templates)
            return False
        if latest == self._version and not miner.changed:
            return False

        client = self._storage.client
        changes = list(map(self._decode, client.lrange(self._changes, 0, -1)))
        versions = [change.version for change in changes]
        lost: set[str] = set()
        if self._version in versions:
            later = changes[versions.index(self._version) + 1 :]
            ids = sorted(miner.changed.union(*(change.ids for change in later)))
            stored = client.hmget(self._templates, ids) if ids else []
            found = [template_format.decode_template(each) for each in stored if each is not None]
        else:
            found = self.read_all()
            if self._version and changes and changes[0].number <= self._number:  # Redis has lost our version.
                known = {id for template in found for id in (template.id, *template.replaces)}
                lost = miner.templates.keys() - known - miner.changed
            ids = [id for id in miner.templates if id not in lost]
        miner.replace(ids, found)
        miner.changed.update(lost)  # Records have named them, so they are written back.
        self._version, self._number = (changes[-1].version, changes[-1].number) if changes else (None, 0)
        return True

    def _latest_version(self) -> str | None:
        latest = self._storage.client.lindex(self._changes, -1)
        return None if latest is None else self._decode(latest).version

    def _decode(self, change: bytes) -> _Change:
        return stored_json.decode(change, _Change, template_format.FORMAT, self._changes)


def live_parser(settings: Settings) -> LogParser:
    """A parser whose templates are those in Redis, which a file of templates fills if it has none.

    With both a file and `frozen`, there is no Redis.
    """
    if settings.frozen and settings.templates:
        return make_parser(settings, settings.templates)
    return make_parser(settings, settings.templates, TemplateStore(Storage(settings)))


def _encode(template: Template) -> bytes:
    """Without its count, which each classifier has for itself."""
    return template_format.encode_template(msgspec.structs.replace(template, count=0))
