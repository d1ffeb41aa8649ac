"""One JSON object a line on stderr, from the App and from its libraries, with secrets blanked out."""

import json
import logging
import re
from collections.abc import Iterable

import structlog

_CREDENTIALS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----",
    r"\b(gh[opsur]|github_pat)_[\w.-]+",  # an installation's token holds a JWT, dots included
    r"\beyJ[\w-]+\.[\w-]+\.[\w-]+",
    r"(?<=://)[^/\s@\"\\]+(?=@)",
)
_SHORTEST_SECRET = 8  # blanking a shorter one would garble ordinary words, and so give it away


def configure_logging(secrets: Iterable[str] = ()) -> None:
    known = [re.escape(json.dumps(secret)[1:-1]) for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    hidden = re.compile("|".join([*known, *_CREDENTIALS]))
    render = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            lambda _logger, _level, event: hidden.sub("[redacted]", json.dumps(event, default=str)),
        ]
    )
    handler = logging.StreamHandler()
    handler.setFormatter(render)
    # Libraries only warn: httpx would log the signed URLs of artifacts.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("triagebot").setLevel(logging.INFO)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
