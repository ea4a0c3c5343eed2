"""nginx on loopback as a TLS proxy, with a certificate made for it."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support import process
from tests.waiting import wait_for

# As bare as a researcher's first try: it passes on neither the scheme nor the host.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path cgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        location /study/ {{ proxy_pass http://127.0.0.1:{upstream}/; }}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def tls_proxy(folder, upstream):
    """Yields the address that leads to the port `upstream`, and the certificate's file."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not (nginx and shutil.which("openssl")):
        (pytest.fail if os.getenv("CI") else pytest.skip)("needs nginx and openssl on the PATH")
    folder.mkdir()
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=study "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(CONFIG.format(port=(port := free_port()), upstream=upstream))
    with process(nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log") as proxy:

        def is_listening():
            assert proxy.poll() is None, proxy.stdout.read()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        wait_for(is_listening)
        yield f"https://127.0.0.1:{port}/study", folder / "certificate.pem"
