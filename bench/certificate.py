"""A certificate for a server that is measured over TLS."""
import subprocess
from pathlib import Path


def tls_flags(folder: Path, port: int) -> list[object]:
    """Makes a self-signed certificate in `folder`. Returns the options of a server that shows it on `port`."""
    certificate, key = folder / "server.crt", folder / "server.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=localhost",
                    "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
