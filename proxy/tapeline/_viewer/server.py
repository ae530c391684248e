"""The viewer's routes. All are GET, and all lie under a token that is new at each launch.

The token is in the path and not in a cookie, which a browser would also send to every other local port.
"""

import secrets
from collections.abc import Awaitable, Callable

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from tapeline_addons._explaining.viewer.detail import detail
from tapeline_addons._explaining.viewer.overview import overview
from tapeline_store._errors import NoSuchRun, TapelineError

from .._network.web import names_loopback
from .library import Filters, Library
from .page import page

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(library: Library, token: str) -> Starlette:
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.scope["path"].split("/")[1:2]
        if not names_loopback(request):
            response: Response = PlainTextResponse("The viewer answers only as localhost.\n", 403)
        elif not secrets.compare_digest("".join(given).encode(), token.encode()):
            response = PlainTextResponse(
                "Open the link that `tapeline ui` printed. It is new at each launch.\n", 403
            )
        else:
            response = await proceed(request)
        response.headers.update(_HEADERS)
        response.headers["Content-Security-Policy"] = f"{page(served=True).policy}; frame-ancestors 'none'"
        return response

    def home(_: Request) -> Response:
        return HTMLResponse(page(served=True).start + page(served=True).end)

    def runs(request: Request) -> Response:
        query = request.query_params
        limit, words = query.get("limit", ""), [*query.get("q", "").split(), *query.getlist("word")]
        filters = Filters(query, words, query.getlist("state"))
        return _json(library.listing(filters, int(limit[:6]) if limit.isdecimal() else 100))

    def run(request: Request) -> Response:
        viewed = library.viewed(request.path_params["run"])
        return _json(overview(viewed, library.report(viewed.run.info.id)))

    def progress(request: Request) -> Response:
        info = library.info(request.path_params["run"])
        return _json([info.state, info.all_steps, info.duration])

    def search(request: Request) -> Response:
        words = list(filter(None, request.query_params.getlist("word")))
        return _json(library.viewed(request.path_params["run"]).index.find(words) if words else {})

    def step(request: Request) -> Response:
        seq = request.path_params["seq"]
        if seq not in (viewed := library.viewed(request.path_params["run"], has=seq)).calls:
            raise viewed.run.no_step(seq)
        return _json(detail(viewed, seq))

    def body(request: Request) -> Response:
        whole, digest = library.viewed(request.path_params["run"]).run, request.path_params["digest"]
        if digest not in whole.digests():
            raise NoSuchRun(f"run {whole.info.label} has no such body")
        attachment = {"Content-Disposition": f'attachment; filename="{digest[:12]}.bin"'}
        return StreamingResponse(
            whole.bodies.read(digest), headers=attachment, media_type="application/octet-stream"
        )

    def compare(request: Request) -> Response:
        return _json(library.comparison(**request.path_params).differences)

    def pairs(request: Request) -> Response:
        return _json(library.comparison(**request.path_params).pairs)

    def failed(_: Request, error: Exception) -> Response:
        return _json({"error": str(error)}, 404 if isinstance(error, NoSuchRun) else 500)

    routes = {
        "/": home,
        "/api/runs": runs,
        "/api/runs/{run}": run,
        "/api/runs/{run}/progress": progress,
        "/api/runs/{run}/steps/{seq:int}": step,
        "/api/runs/{run}/bodies/{digest}": body,
        "/api/runs/{run}/search": search,
        "/api/diff/{a}/{b}": compare,
        "/api/diff/{a}/{b}/pairs": pairs,
    }
    return Starlette(
        routes=[Mount(f"/{token}", routes=[Route(path, endpoint) for path, endpoint in routes.items()])],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={TapelineError: failed},
    )


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
