"""Downloads of pretrained weights, against a stand-in for the hub on loopback."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "c0ffee" * 6 + "abcd"
ETAG = "5a" * 32


class Hub(BaseHTTPRequestHandler):
    """Names the commit and the hash in answer to HEAD, and redirects a GET to the file."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Linked-Etag", f'"{ETAG}"')
        self.end_headers()

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        if self.path == "/blob":
            time.sleep(server.delay)
            self.send_response(200)
            self.send_header("Content-Length", len(server.body) + server.missing_bytes)
            self.end_headers()
            self.wfile.write(server.body)
        elif self.path == "/owner/net/resolve/main/model.safetensors":
            self.send_response(302)
            self.send_header("Location", f"http://localhost:{server.server_port}/blob")
            self.end_headers()
        else:
            self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def weights(maskwright, tiny_spec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    maskwright("train", "-e", tiny_spec, "-d", folder, "train.steps=1", "evaluate.max_images=1")
    return (folder / "best.safetensors").read_bytes()


@pytest.fixture
def hub(weights):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.body, server.delay, server.missing_bytes = [], weights, 0, 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def fetch(maskwright, tiny_spec, hub, tmp_path):
    """Starts a run that looks for its weights and then stops at its missing data."""

    def start(name="owner/net", expect="absent.json", status=2, run="run", **variables):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        env |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}/"}
        env |= {"no_proxy": "*", **variables}
        overrides = [f"model.pretrained={name}", "data.train.annotations=absent.json"]
        done = maskwright(
            "train", "-e", tiny_spec, "-d", tmp_path / run, *overrides, status=status, env=env
        )
        assert expect in done.stderr

    return start


def test_downloads_once_into_the_hubs_layout(fetch, hub, weights, tmp_path):
    fetch(HF_TOKEN="secret")
    # The token goes to the hub, and not to the host that it redirects to.
    assert [token for _, token in hub.requests] == ["Bearer secret", None]
    repository = tmp_path / "hub/models--owner--net"
    assert (repository / "refs/main").read_text() == COMMIT
    file = repository / "snapshots" / COMMIT / "model.safetensors"
    assert os.readlink(file) == f"../../blobs/{ETAG}"
    assert file.read_bytes() == weights

    fetch()
    fetch(HF_HUB_OFFLINE="1")
    assert len(hub.requests) == 2


def test_runs_that_start_together_share_one_download(fetch, hub, tmp_path):
    hub.delay = 2
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: fetch(run=run, HF_HUB_CACHE=str(tmp_path / "other")), "abc"))
    assert len(hub.requests) == 2
    assert (tmp_path / "other/models--owner--net/refs/main").exists()


def test_a_failed_download_says_why_and_leaves_nothing(fetch, hub, tmp_path):
    fetch(HF_HUB_OFFLINE="1", expect="HF_HUB_OFFLINE forbids")
    fetch("imagnet", expect="must be imagenet, none, a file or a hub name")
    assert not hub.requests
    fetch("owner/typo", expect="answers 404")
    hub.missing_bytes = 10
    fetch(expect="cannot download", status=1)
    hub.missing_bytes, hub.body = 0, b"<html>Sign in to the network</html>"
    fetch(expect="other than a whole safetensors file", status=1)
    assert not [path for path in tmp_path.glob("hub/models--*/**/*") if path.is_file()]
