"""`python -m benchmarks.echo_server PORT`: the server of `spanwatch serve`, sending each body back."""

import sys

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanwatch_services.settings.groups.http import HttpSettings
from spanwatch_services.web import server
from spanwatch_services.web.app import App
from spanwatch_services.web.limits import Limits
from spanwatch_services.web.responses import json_response


async def echo(request: Request) -> Response:
    return json_response(await request.body())


if __name__ == "__main__":
    limits = Limits(HttpSettings.max_request_bytes, HttpSettings.max_requests)
    app = App([], [Route("/echo", echo, methods=["POST"])], None, limits)
    bound = server.bind("127.0.0.1", int(sys.argv[1]), None)
    server.run(app, bound, lambda: print("serving on", server.url(bound), flush=True))
