"""The HTTP side: the webhook, which only verifies and stores, the dashboard, and the routes for monitoring."""

import hashlib
from itertools import chain

import structlog
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from sqlalchemy import true
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import ClientDisconnect

from triagebot.app.dashboard import dashboard_router
from triagebot.app.dashboard.access import in_public_repository, presents
from triagebot.app.dashboard.responses import not_found
from triagebot.app.engine.context import Context
from triagebot.app.engine.health import Condition, DatabaseCheck, Fault, GitHubCheck, stall
from triagebot.app.engine.reconciler import Reconciler
from triagebot.app.executors.relay import ArtifactName, WheelRelay
from triagebot.app.webhook import inbox
from triagebot.errors import TriageError
from triagebot.github.errors import Gone
from triagebot.github.models import Event
from triagebot.github.signature import is_signed
from triagebot.store.tables import Delivery

log = structlog.get_logger()

_NO_STORE = {"Cache-Control": "no-store"}
MAX_PAYLOAD_BYTES = 25 * 2**20  # GitHub sends nothing larger
_STATUS = {"stored": 202, "malformed": 400, "bad_signature": 401, "too_large": 413, "database_unavailable": 503}


def create_app(context: Context, reconciler: Reconciler, github: GitHubCheck, relay: WheelRelay) -> FastAPI:
    settings, database_check = context.settings, DatabaseCheck(context.database)

    def faults() -> list[Fault]:
        found = [database_check.fault()]
        if not reconciler.is_alive():
            found.append(Fault.of("stopped", "The App has stopped working on its queue"))
        found += github.faults
        if found[0] is None:
            found.append(stall(context.database, settings))
        return [fault for fault in found if fault]

    def condition() -> Condition:
        return Condition(tuple(faults()), github.is_installed, github.install_url, settings.shadow)

    app = FastAPI(openapi_url=None)
    app.add_exception_handler(404, not_found)

    @app.get("/healthz")
    def healthz() -> Response:
        for fault in faults():
            if fault.status:
                return JSONResponse({"status": fault.status, "problem": fault.text, "remedy": fault.remedy}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    def metrics(request: Request) -> Response:
        return _metrics(context, request.headers.get("authorization"))

    async def webhook(request: Request) -> Response:
        body = await _read(request)
        outcome = "too_large" if body is None else await run_in_threadpool(_accept, context, request, body)
        if outcome == "stored":
            reconciler.wake([Delivery])
        context.metrics.webhooks.labels(outcome).inc()
        return JSONResponse({"status": outcome}, _STATUS.get(outcome, 200))

    if settings.webhook_secret:
        app.post("/webhook")(webhook)
    # Routes are tried in order, and a delivery should not wait for the many that follow.
    app.include_router(wheel_router(relay))
    app.include_router(dashboard_router(context.database, settings, condition))
    return app


def wheel_router(relay: WheelRelay) -> APIRouter:
    """Returns the route at which a runner fetches a CI wheel. The link's signature is its only credential."""
    router = APIRouter()

    @router.get("/wheels/{name:path}")
    def wheel(name: str, expires: str = "", signature: str = "") -> Response:
        if not relay.admits(name, expires, signature):
            return JSONResponse({"status": "bad_or_expired_link"}, 403)
        artifact = ArtifactName.parse(name)
        if path := relay.cached(artifact):
            return FileResponse(path, headers=_NO_STORE, media_type="application/zip")
        chunks = relay.download(artifact)
        try:
            first = next(chunks)  # so that a refusal can still become the reply's status
        except Gone:
            return JSONResponse({"status": "artifact_expired"}, 410)
        except (TriageError, OSError) as error:
            log.warning("wheel_unavailable", error=str(error))
            return JSONResponse({"status": "artifact_unavailable"}, 502)
        return StreamingResponse(chain([first], chunks), headers=_NO_STORE, media_type="application/zip")

    return router


def _metrics(context: Context, authorization: str | None) -> Response:
    """Private repositories are counted only for the dashboard's token."""
    token = context.settings.dashboard_token
    issues = in_public_repository()
    if token and authorization:
        if not presents(authorization, token):
            return JSONResponse({"status": "bad_token"}, 401, {"WWW-Authenticate": "Bearer"})
        issues = true()
    try:
        text = context.metrics.exposition(issues)
    except SQLAlchemyError:
        return JSONResponse({"status": "database_unavailable"}, 503)
    return Response(text, headers=_NO_STORE, media_type=CONTENT_TYPE_LATEST)


async def _read(request: Request) -> bytes | None:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_PAYLOAD_BYTES:
                return None
    except ClientDisconnect:
        return b""
    return bytes(body)


def _accept(context: Context, request: Request, body: bytes) -> str:
    secret = context.settings.webhook_secret
    if not (secret and is_signed(body, request.headers.get("x-hub-signature-256"), secret.get_secret_value())):
        return "bad_signature"
    name = request.headers.get("x-github-event", "")
    if name not in inbox.ACTIONS:
        return "ignored"
    guid = request.headers.get("x-github-delivery", "")[:100] or hashlib.sha256(body).hexdigest()
    try:
        return inbox.receive(context, guid, name, Event.model_validate_json(body), "webhook")
    except ValidationError:
        return "malformed"
    except SQLAlchemyError:
        return "database_unavailable"  # GitHub records a failure, which the catch-up finds
