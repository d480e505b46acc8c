"""Repository ids, against a loopback hub. Its client reads its settings once, so jobs are processes."""

import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PRESETS
from kgvsf.models.store import model_files
from tests.support.files import KGVSF, facts
from tests.support.prithvi import save_checkpoint

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files, path = self.server.files, urlsplit(self.path).path
        self.server.log.append(path)
        name = path.rpartition("/")[2]
        if "/owner/model" not in path:
            status, body = 404, b"{}"
        elif "/resolve/" in path:
            status, body = 200, files[name]
        else:
            listing = [
                {"type": "file", "path": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                for n, b in files.items()
            ]
            about = {
                "id": "owner/model",
                "sha": COMMIT,
                "siblings": [{"rfilename": n} for n in files],
            }
            status, body = 200, json.dumps(listing if "/tree/" in path else about).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.log = {"model.py": b"", "training.bin": b""}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fill(hub, fake, tmp_path):
    fake.cloud("2021-06-10", slice(30))
    command = [KGVSF, "cloud-fill", "--imagery", fake.save(tmp_path / "cube.nc"), "--weather=none"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    variables |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
    }

    def fill(*options):
        return subprocess.run(
            [*command, "--date=2021-06-10", "--output=out.tif", *options],
            env=variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    return fill


@pytest.mark.parametrize("method", ["network", "prithvi"])
def test_only_a_repositorys_model_files_are_fetched(hub, fill, tmp_path, method):
    if method == "prithvi":
        path = save_checkpoint(tmp_path / "published")
        own = {path.name: path.read_bytes()}
    else:
        own = model_files(ImageModel(PRESETS["small"]), {})
    hub.files |= own
    answer = fill("--model=owner/model", f"--method={method}")
    assert answer.returncode == 0, answer.stderr
    digest = hashlib.sha256(next(iter(own.values()))).hexdigest()[:16]
    assert digest in facts(json.loads(answer.stdout))["model"].values()
    assert {path.rpartition("/")[2] for path in hub.log if "/resolve/" in path} == set(own)


def test_an_unknown_repository_is_named(fill):
    answer = fill("--model=owner/missing")
    assert answer.returncode == 2
    assert "owner/missing is no folder here" in answer.stderr
