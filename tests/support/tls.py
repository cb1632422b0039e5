"""A throwaway server that speaks only TLS."""

from urllib.parse import urlencode

import trustme

from redlatch.testing import Server
from redlatch.testing._deployment import launch
from redlatch.testing._server import quoted


class TlsServer(Server):
    """`ca_cert`, `client_cert` and `client_key` are paths; `ssl_options` is what redis-py needs of them."""

    def __init__(self, client_certs, password):
        super().__init__("127.0.0.1", password)
        authority = trustme.CA()
        self.ca_cert = self._save("ca.pem", authority.cert_pem)
        self.client_cert, self.client_key = self._issue(authority, "client", "client.test")
        self.server_cert, self.server_key = self._issue(authority, "server", self.host, "localhost")
        self.ssl_options = {"ssl_ca_certs": self.ca_cert}
        if client_certs:
            self.ssl_options |= {"ssl_certfile": self.client_cert, "ssl_keyfile": self.client_key}

    @property
    def url(self):
        return f"{super().url.replace('redis://', 'rediss://', 1)}?{urlencode(self.ssl_options, safe='/')}"

    def redis(self, **options):
        return super().redis(**{"ssl": True, **self.ssl_options, **options})

    def _issue(self, authority, role, *names):
        issued = authority.issue_cert(*names)
        cert = self._save(f"{role}.pem", issued.cert_chain_pems[0])
        return cert, self._save(f"{role}.key", issued.private_key_pem)

    def _save(self, name, blob):
        path = str(self.directory / name)
        blob.write_to_path(path)
        return path


def tls_server(client_certs=False, *, config=(), password=None):
    def build(stack):
        node = stack.enter_context(TlsServer(client_certs, password))
        node._configure(
            "port 0",
            f"tls-port {node.port}",
            f"tls-cert-file {quoted(node.server_cert)}",
            f"tls-key-file {quoted(node.server_key)}",
            f"tls-ca-cert-file {quoted(node.ca_cert)}",
            f"tls-auth-clients {'yes' if client_certs else 'no'}",
            *config,
        )
        node.start()
        return node

    return launch(build)
