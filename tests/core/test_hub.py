"""Downloads of pretrained weights, against a stand-in for the hub on loopback."""

import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "c0ffee" * 6 + "abcd"
FOLDER = "hub/models--owner--net"


class Hub(BaseHTTPRequestHandler):
    """Names the commit and the hash in answer to HEAD, and redirects a GET to the file."""

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_HEAD(self):
        if self.headers["Authorization"] == "Bearer expired":
            return self.answer(401)
        self.answer(200, X_Repo_Commit=COMMIT, X_Linked_Etag=f'"{self.server.digest}"')

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        if self.headers["Authorization"] == "Bearer expired":
            self.answer(401)
        elif self.path == "/blob":
            self.send_blob(server.faults.pop(0) if server.faults else None)
        elif self.path.startswith("/owner/net/resolve/"):
            self.answer(302, Location=f"http://localhost:{server.server_port}/blob")
        else:
            self.send_error(404)

    def send_blob(self, fault):
        server, body = self.server, self.server.body
        time.sleep(server.delay)
        server.ranges.append((self.headers["Range"], time.monotonic()))
        if isinstance(fault, int):
            return self.answer(fault, Retry_After=2 if fault == 429 else 0, Content_Length=0)
        if self.headers["Range"] and fault != "no ranges":
            start = int(self.headers["Range"][6:-1])
            extent = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body = body[start:]
            self.answer(206, Content_Length=len(body), Content_Range=extent)
        else:
            self.answer(200, Content_Length=len(body))
        self.wfile.write(body[:1000] if fault in ("reset", "no ranges") else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def weights(root):
    return (root / "tests/release/v0.1.0/pruned.safetensors").read_bytes()


@pytest.fixture
def hub(weights):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.ranges, server.faults, server.delay = [], [], [], 0
    server.body, server.digest = weights, hashlib.sha256(weights).hexdigest()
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
        return done.stderr

    return start


def test_downloads_once_into_the_hubs_layout(fetch, hub, weights, tmp_path):
    fetch(HF_TOKEN="secret")
    # The token goes to the hub, and not to the host that it redirects to.
    assert [token for _, token in hub.requests] == ["Bearer secret", None]
    assert (tmp_path / FOLDER / "refs/main").read_text() == COMMIT
    file = tmp_path / FOLDER / "snapshots" / COMMIT / "model.safetensors"
    assert os.readlink(file) == f"../../blobs/{hub.digest}"
    assert file.read_bytes() == weights

    fetch()
    fetch(HF_HUB_OFFLINE="1")
    fetch(f"owner/net@{COMMIT}")
    assert len(hub.requests) == 2


def test_runs_that_start_together_share_one_download(fetch, hub, tmp_path):
    hub.delay = 2
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: fetch(run=run, HF_HUB_CACHE=str(tmp_path / "other")), "abc"))
    assert len(hub.requests) == 2
    assert (tmp_path / "other/models--owner--net/refs/main").exists()


def test_a_revision_a_tilde_and_a_token_file(fetch, hub, tmp_path):
    (tmp_path / "key").write_text("filed\n")
    fetch("owner/net@refs/pr/3", HOME=str(tmp_path), HF_HOME="~/hf", HF_TOKEN_PATH="~/key")
    assert hub.requests[0] == ("/owner/net/resolve/refs%2Fpr%2F3/model.safetensors", "Bearer filed")
    assert (tmp_path / "hf" / FOLDER / "refs/refs/pr/3").read_text() == COMMIT


def test_a_rejected_token_is_left_out(fetch):
    assert "rejected your token" in fetch(HF_TOKEN="expired")


def test_passing_faults_are_waited_out_and_a_download_resumes(fetch, hub, weights, tmp_path):
    hub.faults = [429, 503, "reset", 408, "reset"]
    fetch()
    ranges, times = zip(*hub.ranges, strict=True)
    assert ranges == (None, None, None, "bytes=1000-", "bytes=1000-", "bytes=2000-")
    assert times[1] - times[0] >= 2
    assert (tmp_path / FOLDER / "blobs" / hub.digest).read_bytes() == weights


def test_a_server_without_ranges_sends_it_all_again(fetch, hub, weights, tmp_path):
    hub.faults = ["reset", "no ranges"]
    fetch()
    assert (tmp_path / FOLDER / "blobs" / hub.digest).read_bytes() == weights


def test_a_failed_download_says_why_and_leaves_nothing(fetch, hub, weights, tmp_path):
    fetch(HF_HUB_OFFLINE="1", expect="HF_HUB_OFFLINE forbids")
    fetch("imagnet", expect="must be imagenet, coco, none, a file or a hub name")
    assert not hub.requests
    fetch("owner/typo", expect="answers 404")

    hub.faults = [500] * 6
    fetch(expect="cannot download", status=1)
    hub.body = weights[:-8] + bytes(8)
    fetch(expect="SHA-256", status=1)
    hub.body = b"<html>Sign in to the network</html>"
    fetch(expect="other than a whole safetensors file", status=1)
    assert not [path for path in tmp_path.glob("hub/models--*/**/*") if path.is_file()]
