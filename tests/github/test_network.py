"""Proxies and certificates, as self-hosted runners have them. Every server is on loopback."""

import os
import selectors
import socket
import ssl
import threading
from contextlib import closing
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
import trustme

from cubinsize.github import network
from tests.github.fake.job import get_bot_comment
from tests.github.fake.server import FakeGitHub

EXCEEDED_BUDGET = '[[total]]\nfile_bytes = "1 kB"\n'


class ProxyHandler(StreamRequestHandler):
    """A SOCKS 5 and HTTP proxy that records the requested ports."""

    rbufsize = 0

    def handle(self):
        first_byte, request_line = self.rfile.read(1), b""
        if first_byte == b"\5":
            self.rfile.read(self.rfile.read(1)[0])
            self.wfile.write(b"\5\0")
            port = int.from_bytes(self.rfile.read(10)[-2:])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        else:
            request_line = first_byte + self.rfile.readline()
            port = int(request_line.split(b":")[2].partition(b"/")[0])
        self.server.ports.add(port)
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.sendall(request_line)
            relay_bytes(self.connection, upstream)


def relay_bytes(client, upstream):
    with selectors.DefaultSelector() as selector:
        selector.register(client, selectors.EVENT_READ, upstream)
        selector.register(upstream, selectors.EVENT_READ, client)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 16)):
                    return
                key.data.sendall(data)


@pytest.fixture
def environment(github, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


@pytest.fixture
def proxy():
    with ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler) as server:
        server.ports, server.address = set(), f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("variables", "hosts"),
    [
        ({"HTTP_PROXY": "{}", "NO_PROXY": "fd00::/8,::1,[::2],10.0.0.0/8,.local"}, 2),
        ({"ALL_PROXY": "socks5://{}"}, 2),
        ({"http_proxy": "socks5h://{}"}, 2),
        ({"HTTP_PROXY": "http://{}", "NO_PROXY": "fd00::/8, 127.0.0.1"}, 0),
        ({"HTTPS_PROXY": "socks4://{}"}, 0),
        ({"SSL_CERT_FILE": "/missing.pem", "SSL_CERT_DIR": "/missing"}, 0),
    ],
)
def test_api_and_download_use_job_proxy_settings(
    github, jobs, base, environment, proxy, variables, hosts
):
    for name, value in variables.items():
        environment.setenv(name, value.format(proxy.address))
    network._get_ssl_context.cache_clear()
    result = jobs.run_pull_request(base, "head-dim")
    assert "grew by" in get_bot_comment(github)
    assert not result.get_annotations("warning")
    assert len(proxy.ports) == hosts


@pytest.mark.parametrize("address", ["socks4://me:secret-word@{}", "http://me:secret-word@{}x"])
def test_invalid_proxy_does_not_change_exit_code(jobs, base, environment, proxy, address):
    jobs.write_budget(EXCEEDED_BUDGET)
    environment.setenv("ALL_PROXY", address.format(proxy.address))
    result = jobs.run_pull_request(base, "head-dim")
    assert result.exit_code == 1
    assert "UnusableProxyError" in result.get_annotations("warning")


def test_only_system_certificates_are_trusted(jobs, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    with closing(FakeGitHub(tls)) as jobs.github:
        commit = jobs.github.add_commit()
        assert "ConnectError" in jobs.run_pull_request(
            commit, "base", comment="always"
        ).get_annotations("warning")
        assert not jobs.github.exchanges
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))  # OpenSSL's own setting
        jobs.run_pull_request(commit, "base", comment="always")
        assert "libattention.so" in get_bot_comment(jobs.github)
    network._get_ssl_context.cache_clear()
