"""The signature on a webhook."""

import hmac


def is_signed(body: bytes, header: str | None, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    # As bytes, because compare_digest raises on a str that is not ASCII.
    return hmac.compare_digest(expected.encode(), (header or "").encode(errors="replace"))
