"""A real Dask cluster on loopback."""

import datetime
import ipaddress
import os
import re
import subprocess
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.simulated import COMMAND, wait_for


def make_certificates(folder):
    """A self-signed certificate, which is its own authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, folder.name)])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    folder.mkdir()
    pem = serialization.Encoding.PEM
    for file in ("ca.pem", "cert.pem"):
        (folder / file).write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder


class Cluster:
    """A real scheduler and real workers on loopback, with TLS. Each worker has its own home and leases."""

    def __init__(self):
        self.processes = {}
        self.tls = make_certificates(Path("tls").resolve())
        self.strangers_tls = make_certificates(Path("other-tls").resolve())
        self._start("scheduler", "scheduler", "--cluster", "tls://127.0.0.1:0", "--tls", self.tls)
        self.address = self._wait("scheduler", r"Scheduler at (\S+)")[1]
        self.options = ("--cluster", self.address, "--tls", str(self.tls))

    def add_workers(self, names, *options, **variables):
        for name in names:
            own = {"INDUCTOR_RIG_HOME": "home", "INDUCTOR_RIG_LEASES": "leases"}
            own = {variable: str(Path(name, folder).resolve()) for variable, folder in own.items()}
            self._start(name, "worker", *self.options, "--name", name, *options, **own, **variables)
        for name in names:
            self._wait(name, "Joined")

    def _start(self, name, *arguments, **variables):
        Path(name).mkdir()
        with Path(name, "output").open("w") as output:
            command = [*COMMAND, *map(str, arguments)]
            self.processes[name] = subprocess.Popen(
                command, cwd=name, env=os.environ | variables, stdout=output, stderr=output
            )

    def _wait(self, name, pattern):
        def found():
            assert self.processes[name].poll() is None, Path(name, "output").read_text()
            return re.search(pattern, Path(name, "output").read_text())

        return wait_for(found, 120)

    def close(self):
        for process in reversed(self.processes.values()):
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
