"""What every answer of the dashboard has in common: its headers, and a page for each error."""

import string
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

import structlog
from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from sqlalchemy.exc import SQLAlchemyError

from triagebot.app.dashboard.pages import page_environment

log = structlog.get_logger()

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # a proxy must not hand a private page to the next visitor
}
_PROBLEMS = {
    401: ("The token is needed", "Give the dashboard's token as the password. Any user name will do."),
    404: ("Not found", "There is no such page, or its repository is not known to be public."),
    503: ("The database does not answer", "Try again in a moment."),
}
_environment = cache(page_environment)


def render(request: Request, name: str, status: int = 200, /, **values: object) -> Response:
    visitor = {flag: getattr(request.state, flag, False) for flag in ("has_token", "can_sign_in")}
    template = _environment().get_template(f"pages/dashboard/{name}.html.j2")
    return HTMLResponse(template.render(visitor | values, sign_in_path=_sign_in_path(request)), status)


def _sign_in_path(request: Request) -> str:
    query = quote(request.scope["query_string"], safe=string.punctuation)
    here = quote(request.scope["path"]) + (f"?{query}" if query else "")
    if request.scope["path"] == "/sign-in":  # the visitor dismissed the browser's question, and may try again
        return here
    return "/sign-in" if here == "/" else f"/sign-in?{urlencode({'next': here})}"


def not_found(request: Request, _error: Exception) -> Response:
    """For an address that no route has."""
    response = _problem(request, 404)
    response.headers.update(_HEADERS)
    return response


def style_sheet() -> Response:
    return Response(_environment().get_template("pages/dashboard/style.css").render(), media_type="text/css")


class DashboardRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except HTTPException as error:
                response = _problem(request, error.status_code)
            except RequestValidationError:
                response = _problem(request, 404)
            except SQLAlchemyError as error:
                log.error("dashboard_failed", error=str(error).partition("\n")[0])
                response = _problem(request, 503)
            response.headers.update(_HEADERS)
            return response

        return answer


def _problem(request: Request, status: int) -> Response:
    heading, advice = _PROBLEMS[status]
    response = render(request, "problem", status, heading=heading, advice=advice)
    if status == 401:
        response.headers["WWW-Authenticate"] = 'Basic realm="triagebot", charset="UTF-8"'
    return response
