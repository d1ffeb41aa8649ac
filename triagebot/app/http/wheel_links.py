"""The address at which a runner fetches a CI wheel. The link's signature is its only credential."""

from itertools import chain

import structlog
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

from triagebot.app.executors.relay import ArtifactName, WheelRelay
from triagebot.errors import TriageError
from triagebot.github.errors import Gone

log = structlog.get_logger()

_HEADERS = {"Cache-Control": "no-store"}


def wheel_router(relay: WheelRelay) -> APIRouter:
    router = APIRouter()

    @router.get("/wheels/{name:path}")
    def wheel(name: str, expires: str = "", signature: str = "") -> Response:
        if not relay.admits(name, expires, signature):
            return JSONResponse({"status": "bad_or_expired_link"}, 403)
        artifact = ArtifactName.parse(name)
        if path := relay.cached(artifact):
            return FileResponse(path, headers=_HEADERS, media_type="application/zip")
        chunks = relay.download(artifact)
        try:
            first = next(chunks)  # so that a refusal can still become the reply's status
        except Gone:
            return JSONResponse({"status": "artifact_expired"}, 410)
        except (TriageError, OSError) as error:
            log.warning("wheel_unavailable", error=str(error))
            return JSONResponse({"status": "artifact_unavailable"}, 502)
        return StreamingResponse(chain([first], chunks), headers=_HEADERS, media_type="application/zip")

    return router
