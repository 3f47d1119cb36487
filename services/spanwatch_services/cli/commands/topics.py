"""`spanwatch topics`."""

from typing import Annotated

import typer

from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.groups.topics import TOPIC_ROLES, TopicSettings
from spanwatch_services.settings.settings import Settings


@with_settings(TopicSettings)
def topics(
    settings: Settings,
    partitions: Annotated[
        int, typer.Option(min=1, metavar="N", help="Partitions of the test, labeled and documents topics.")
    ] = 4,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Copies of each partition. Unset: 3, or one on each broker if fewer."
        ),
    ] = None,
) -> None:
    """Create the topics that are missing. Those that exist are left as they are.

    Example: spanwatch topics --kafka localhost:9092 --partitions 8
    """
    from spanwatch_services.kafka.cluster import Cluster
    from spanwatch_services.kafka.topics import create

    cluster = Cluster(settings)
    for role in TOPIC_ROLES:
        for name in settings.listed(role):
            is_new = create(cluster, role, partitions, replicas, name)
            typer.echo(f"{'created' if is_new else 'exists':8}{name}")
