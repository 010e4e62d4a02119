"""Self-signed certificates for the tests' own servers."""

import shutil
import ssl
import subprocess

from tests.support import missing


class Certificate:
    def __init__(self, folder, name):
        """`name` is as in `IP:127.0.0.1` or `DNS:other.example.com`."""
        if not shutil.which("openssl"):
            missing("openssl is not installed.")
        self.file, self.key = folder / "certificate.pem", folder / "key.pem"
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=tests"
        outputs = ["-addext", f"subjectAltName={name}", "-out", self.file, "-keyout", self.key]
        subprocess.run([*command.split(), *outputs], check=True, capture_output=True)

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file, self.key)
        return context
