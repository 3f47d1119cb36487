"""Who may use the server.

With a token, a request must carry it. Without one, the server listens on loopback, where the only stranger
is another site in the user's browser. A browser names that site in `Origin` or `Sec-Fetch-Site`, and a
site that points its own name at loopback (DNS rebinding) gives itself away in `Host`.
"""

import hmac
import ipaddress
import re
from collections.abc import Mapping

from spanwatch.errors import SpanwatchError
from spanwatch_services.web.responses import Refusal

Headers = Mapping[bytes, bytes]

_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_TOKEN = re.compile(r"[!-~]{16,}")
_MAKE_TOKEN = "set SPANWATCH_TOKEN, for example to the output of `openssl rand -hex 24`"


def check_exposure(address: str, token: str | None) -> None:
    """Refuse to listen on this IP address unless it is loopback or there is a good token."""
    if token is not None and not _TOKEN.fullmatch(token):
        raise SpanwatchError(f"the token must be 16 or more ASCII characters, with no space; {_MAKE_TOKEN}")
    if token is None and not ipaddress.ip_address(address).is_loopback:
        raise SpanwatchError(f"other machines can reach {address}, so a token is needed; {_MAKE_TOKEN}")


def check_request(headers: Headers, token: str | None) -> None:
    if token is None:
        _check_local(headers)
        return
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
        message = "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"
        raise Refusal(401, "bad_token", message, {"WWW-Authenticate": "Bearer"})


def _check_local(headers: Headers) -> None:
    host = headers.get(b"host", b"localhost")
    if not _LOOPBACK_HOST.fullmatch(host):
        raise Refusal(403, "bad_host", "without a token, the server answers only to localhost and 127.0.0.1")
    own_origin = b"http://" + host
    site = headers.get(b"sec-fetch-site", b"none")
    if headers.get(b"origin", own_origin) != own_origin or site not in (b"none", b"same-origin"):
        raise Refusal(403, "other_site", "requests from other sites are refused")
