"""A package index on loopback that serves the lock's wheels, with a self-signed certificate."""

import re
import ssl
import subprocess
import sys
from pathlib import Path

import trustme

from tests.github.fake.server import MockResponse, start_server


class PackageMirror:
    def __init__(self, directory: Path, lock: Path) -> None:
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", directory]
        subprocess.run([sys.executable, "-m", "pip", *download, "-r", lock], check=True)
        self.wheels = {file.name: file.read_bytes() for file in directory.iterdir()}
        self.served: set[str] = set()
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self.certificate = directory / "authority.pem"
        authority.cert_pem.write_to_path(self.certificate)
        self.url = f"https://127.0.0.1:{start_server(self._handle_request, tls).server_port}/simple"

    def _handle_request(self, request, _) -> MockResponse:
        name = request.path.strip("/").rpartition("/")[2]
        if name in self.wheels:
            self.served.add(name)
            return MockResponse(200, self.wheels[name])
        prefix = f"{re.sub(r'[-.]', '_', name)}-"
        files = [file for file in self.wheels if file.lower().startswith(prefix)]
        return MockResponse(
            200, "".join(f'<a href="/{file}">{file}</a>' for file in files).encode()
        )
