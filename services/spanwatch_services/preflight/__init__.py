"""What `spanwatch check` looks at. No check writes a record, an offset or a key."""

from collections.abc import Iterator

from spanwatch_services.check_results import CheckResult, guarded
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.preflight.kafka import check_kafka
from spanwatch_services.preflight.model import check_model_file, check_redis, check_templates
from spanwatch_services.preflight.registry import check_registry
from spanwatch_services.settings.settings import Settings


def check(settings: Settings, services: list[str]) -> Iterator[CheckResult]:
    offset_metadata: dict[str, list[str]] = {}  # Each service's; the check of Kafka fills it.
    yield from guarded(check_kafka, Cluster(settings), services, offset_metadata)
    if settings.schema_registry:
        yield from guarded(check_registry, settings, services)
    if "classifier" in services and settings.model:
        yield from guarded(check_model_file, settings)
    if "classifier" in services and settings.logs:
        yield from guarded(check_templates, settings)
    needs_model = settings.mask or not (settings.mask_without_model or settings.logs)
    if "trainer" in services or ("classifier" in services and needs_model and not settings.model):
        yield from guarded(check_redis, settings, services, offset_metadata)
