"""A JobManager as Kubernetes shows it: over TLS, and below a path."""

import contextlib
import http.client
import ssl
import subprocess
from pathlib import Path

from soundshard.pipeline.runners.flink import jars
from tests.storage.proxy import LoopbackServer, QuietHandler

PREFIX = "/team/flink"


@contextlib.contextmanager
def ingress(master, folder, monkeypatch):
    """Gives its URL. Python and Java processes that start meanwhile trust its certificate."""
    key, certificate, trusted = folder / "key.pem", folder / "certificate.pem", folder / "trusted"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    _run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    keytool = Path(jars.java()).resolve().with_name("keytool")
    store = ("-keystore", trusted, "-storepass", "changeit")
    _run(keytool, "-importcert", "-noprompt", "-file", certificate, *store)
    options = f"-Djavax.net.ssl.trustStore={trusted} -Djavax.net.ssl.trustStorePassword=changeit"
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", options)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    class Server(LoopbackServer):
        upstream = master.address

        def server_activate(self):
            self.socket = tls.wrap_socket(self.socket, server_side=True)
            super().server_activate()

    with Server(_Relay) as server:
        yield f"https://127.0.0.1:{server.server_port}{PREFIX}"


def _run(*command):
    subprocess.run(command, check=True, capture_output=True)


class _Relay(QuietHandler):
    def relay(self):
        body = b"".join(self.chunks()) if "Transfer-Encoding" in self.headers else self.body()
        if not self.path.startswith(f"{PREFIX}/"):
            return self.answer(404)
        kind = {"Content-Type": self.headers.get("Content-Type", "application/json")}
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path.removeprefix(PREFIX), body, kind)
            reply = upstream.getresponse()
            return self.answer(reply.status, reply.read())

    do_GET = do_POST = do_PATCH = relay  # noqa: N815

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
