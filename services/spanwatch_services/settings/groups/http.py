"""Where `serve` and `teach` listen, for whom, and how much they take on."""

from dataclasses import dataclass

from spanwatch_services.settings.declaration import Group, setting


@dataclass(frozen=True, repr=False)
class HttpSettings(Group):
    title = "HTTP"

    host: str = setting("127.0.0.1", "Address to listen on. Any but loopback needs a token.", min_length=1)
    port: int = setting(8080, "Port to listen on. 0 takes a free one.", ge=0, le=65535)
    token: str | None = setting(
        None,
        "Secret that clients send as `Authorization: Bearer TOKEN`. Best given as SPANWATCH_TOKEN.",
        example="",
    )
    max_request_bytes: int = setting(4 * 2**20, "A larger request body is refused with 413.", ge=1024)
    max_requests: int = setting(256, "The most requests under way at once; more are refused with 503.", ge=1)
    pages: bool = setting(True, "Offer the review and stories pages, which use Kafka and can write to it.")
