"""Lets a request through only if it carries the token and does not come from another site's page."""

import secrets
import time
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class Guard:
    """The token is never put in a cookie, which a browser would also send to every other port of the host."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()
        self.last_admitted_at: float | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        token = request.query_params.get("token") or request.headers.get("authorization", "").partition(" ")[2]
        if not secrets.compare_digest(token.encode(), self._token):
            problem = "the token is missing or wrong: open the address that `subtone run` or `subtone monitor` printed"
            await JSONResponse({"error": problem}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif _is_from_another_site(request):
            await JSONResponse({"error": "another site's page may not use this dashboard"}, 403)(scope, receive, send)
        else:
            self.last_admitted_at = time.monotonic()
            await self._app(scope, receive, send)


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    # Behind a proxy that rewrites Host, only the browser's own word shows that the page is ours.
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return False
    return urlsplit(headers["origin"]).netloc != headers.get("host")
