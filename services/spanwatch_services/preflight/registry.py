"""Checks of Schema Registry, and of the subjects that the workers write."""

import json
from collections.abc import Iterator

from spanwatch_services.check_results import CheckResult
from spanwatch_services.preflight.roles import written_roles
from spanwatch_services.registry.client import Registry, incompatible
from spanwatch_services.registry.writing import output_type, subject_of
from spanwatch_services.settings.settings import Settings


def check_registry(settings: Settings, services: list[str]) -> Iterator[CheckResult]:
    registry = Registry(settings)
    if (subjects := registry.subjects()) is None:
        yield CheckResult(
            "warning", f"Schema Registry at {registry.address} won't let this user list subjects"
        )
    else:
        yield CheckResult("ok", f"Schema Registry at {registry.address} has {len(subjects):,} subject(s)")
    if settings.output_format != "avro":
        return
    for role in written_roles(settings, services):
        if role == "frames":
            continue
        subject, schema = subject_of(settings, role), json.dumps(output_type(settings, role).schema)
        if registry.find(subject, schema) is not None:
            yield CheckResult("ok", f"the subject {subject} has our schema")
        elif registry.accepts(subject, schema):
            yield CheckResult("ok", f"the subject {subject} can take our schema")
        else:
            yield CheckResult("problem", incompatible(subject))
