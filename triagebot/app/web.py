"""The HTTP side: the webhook, which only verifies and stores, the dashboard, and the routes for monitoring."""

import hashlib

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import ClientDisconnect

from triagebot.app import inbox
from triagebot.app.context import Context
from triagebot.app.dashboard import dashboard_router
from triagebot.app.reconciler import Reconciler
from triagebot.github.models import Event
from triagebot.github.signature import is_signed
from triagebot.store.tables import Delivery

MAX_PAYLOAD_BYTES = 25 * 2**20  # GitHub sends nothing larger
_STATUS = {"stored": 202, "malformed": 400, "bad_signature": 401, "too_large": 413, "database_unavailable": 503}


def create_app(context: Context, reconciler: Reconciler) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(dashboard_router(context.database, context.settings.dashboard_token))

    @app.get("/healthz")
    def healthz() -> Response:
        status = _health(context, reconciler)
        return JSONResponse({"status": status}, 200 if status == "ok" else 503)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(context.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def webhook(request: Request) -> Response:
        body = await _read(request)
        outcome = "too_large" if body is None else await run_in_threadpool(_accept, context, request, body)
        if outcome == "stored":
            reconciler.wake([Delivery])
        context.metrics.webhooks.labels(outcome).inc()
        return JSONResponse({"status": outcome}, _STATUS.get(outcome, 200))

    if context.settings.webhook_secret:
        app.post("/webhook")(webhook)
    return app


def _health(context: Context, reconciler: Reconciler) -> str:
    try:
        with context.database.read() as session:
            session.scalar(select(func.max(Delivery.id)))
    except SQLAlchemyError:
        return "database_unavailable"
    return "ok" if reconciler.is_alive() else "stopped"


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
