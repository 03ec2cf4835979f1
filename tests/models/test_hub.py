"""Pretrained weights from a mirror of Hugging Face, which this test serves, and with no network."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support import run_python, succeeded

CONTENT = b"the mirror's weights"
FIND = "import sys; from mindreid.models.pretrained import find_pretrained as f; print(f(sys.argv[1]))"


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        for header in (("ETag", '"1234"'), ("X-Repo-Commit", "a" * 40), ("Content-Length", len(CONTENT))):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.fixture
def mirror():
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_hf_endpoint_is_asked_once_and_local_weights_never_ask(mirror, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HOME": str(tmp_path)}

    def find(source):
        found = succeeded(run_python("-c", FIND, source, env=environment | {"no_proxy": "127.0.0.1"}))
        return Path(found.stdout.strip()).read_bytes()

    assert find("lab/network") == CONTENT
    assert "/lab/network/resolve/main/model.safetensors" in mirror.asked
    mirror.asked.clear()
    Path("my/weights").mkdir(parents=True)
    Path("my/weights/model.safetensors").write_bytes(b"local")
    assert (find("lab/network"), find("my/weights"), mirror.asked) == (CONTENT, b"local", [])
