"""Who may see which issues. Every query of the dashboard filters by `visible_issues`."""

import base64
import hashlib
import hmac
import time
from functools import cache

from pydantic import SecretStr
from sqlalchemy import ColumnElement, case, func, select, true
from sqlalchemy.orm import aliased

from triagebot.store.tables import OUT_OF_SIGHT, Issue

# How long GitHub's word that a repository is public holds. An outage of GitHub is mostly over by then.
TRUST_SECONDS = 3600


def presents(authorization: str, token: SecretStr) -> bool:
    """Whether the header holds the token, as a Bearer token or as any user's Basic password."""
    scheme, _, value = authorization.partition(" ")
    offered = value.strip().encode("latin-1")  # as the header's bytes were decoded
    if scheme.lower() == "basic":
        try:
            offered = base64.b64decode(offered, validate=True).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    # Digests have one length, so the time taken does not give away the token's.
    expected = token.get_secret_value().encode(errors="surrogateescape")
    return hmac.compare_digest(hashlib.sha256(offered).digest(), hashlib.sha256(expected).digest())


def visible_issues(has_token: bool, trust_seconds: float) -> ColumnElement[bool]:
    if has_token:
        return true()
    # A repository that GitHub has not listed for a while may have become private since.
    return was_public() & (Issue.visibility_at > time.time() - trust_seconds)


def was_public() -> ColumnElement[bool]:
    # What the App can no longer see may no longer be public either.
    return in_public_repository() & Issue.state.not_in(OUT_OF_SIGHT)


@cache  # an alias takes longer to build than the query takes to run
def in_public_repository() -> ColumnElement[bool]:
    # A row says what its repository was when the issue was last seen, so the newest row speaks for the others.
    other = aliased(Issue)
    is_private_now = func.max(case((other.private, other.updated_at))) >= func.max(other.updated_at)
    gone_private = select(other.repository).group_by(other.repository).having(is_private_now)
    return ~Issue.private & Issue.repository.not_in(gone_private)
