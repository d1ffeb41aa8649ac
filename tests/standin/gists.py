"""Gists, which an App reads without credentials from api.github.com, whatever server it is installed on.

The App reaches them through HTTPS_PROXY, a loopback server that answers every tunnel itself.
"""

import ssl
import time
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.standin.server import Reply, Server, error

HOST = "api.github.com"


class Gists:
    def __init__(self, folder):
        self.is_limited = lambda: False
        self.refusals = 0
        self._code = {}
        self._certificate = folder / "gists.pem"
        self._certificate.write_bytes(_certificate_and_key())
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._certificate)
        self._server = Server(self._answer, tunnels=tls)

    @property
    def environment(self):
        proxy = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), self._server.url)
        return proxy | dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1") | {"SSL_CERT_FILE": str(self._certificate)}

    def add(self, code):
        id = f"{len(self._code):032x}"
        self._code[id] = code
        return f"https://gist.github.com/reporter/{id}"

    def close(self):
        self._server.close()

    def _answer(self, call):
        if self.is_limited():
            self.refusals += 1
            limit = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 1}
            return error(403, "API rate limit exceeded for 203.0.113.7.", **limit)
        code = self._code.get(call.path.removeprefix("/gists/"))
        return Reply(200, {"files": {"repro.py": {"content": code}}}) if code else error(404, "Not Found")


def _certificate_and_key():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + private
