"""A certificate authority of the tests' own, made with the openssl command, and connections that trust it."""
import ssl
import subprocess

from .wire import Wire


def _openssl(*arguments, wrapper=()):
    subprocess.run([*wrapper, "openssl", *map(str, arguments)], check=True, capture_output=True)


class Authority:
    """Its files are NAME.crt and NAME.key in the directory; its own are named ca."""

    def __init__(self, directory):
        self.dir = directory
        self.ca = self._make("ca", [])[0]
        self.server = self.issue("server")
        self.client = self.issue("client")

    def _make(self, name, options, wrapper=()):
        certificate, key = self.dir / f"{name}.crt", self.dir / f"{name}.key"
        _openssl("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", 30,
                 "-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *options, wrapper=wrapper)
        return certificate, key

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1", is_expired=False):
        """The paths of a new certificate and of its key."""
        options = ["-CA", self.ca, "-CAkey", self.dir / "ca.key", "-addext", f"subjectAltName={hosts}",
                   "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, options, wrapper=["faketime", "-f", "-60d"] if is_expired else [])

    def server_flags(self, port, identity=None):
        certificate, key = identity or self.server
        return "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", self.ca

    def client_flags(self):
        """For redis-cli and ebb."""
        return "--tls", "--cacert", self.ca, "--cert", self.client[0], "--key", self.client[1]

    def context(self, identity="client"):
        """`identity` is a certificate and its key, or None for none."""
        context = ssl.create_default_context(cafile=self.ca)
        if identity:
            context.load_cert_chain(*(self.client if identity == "client" else identity))
        return context


class SecureWire(Wire):
    def __init__(self, port, context, session=None):
        super().__init__(port)
        self.stream.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="localhost", session=session)
        self.stream = self.socket.makefile("rb")

    def server_name(self):
        return self.socket.getpeercert()["subject"][0][0][1]
