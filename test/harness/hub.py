"""A model hub on a loopback port, which serves directories and records what it is asked."""

import contextlib
import hashlib
import http.server
import json
import threading
import time
from typing import NamedTuple

# What could send a request or a token elsewhere, or choose another cache.
CLEARED = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE"]
CLEARED += ["HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"]


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    time: float


def git_hash(contents):
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def is_lfs(name):
    return name.endswith((".safetensors", ".parquet"))


class Hub:
    """One repository, `ada/model`. `intercept(request)` may return a status and headers."""

    name = "ada/model"

    def __init__(self, home):
        self.home, self.url = home, None
        self.commits, self.head = {}, None
        self.requests = []
        self.lists = True
        self.damaged = set()
        self.intercept = lambda request: None

    def publish(self, directory):
        """Makes the directory's files the newest commit."""
        files = {
            str(f.relative_to(directory)): f.read_bytes()
            for f in directory.rglob("*")
            if f.is_file()
        }
        self.head = git_hash(b"%d" % len(self.commits))
        self.commits[self.head] = files

    @property
    def env(self):
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": str(self.home), "no_proxy": "*"}
        return dict.fromkeys(CLEARED) | ours

    def tokens(self):
        """Those of the requests since the last call."""
        found, self.requests = {request.authorization for request in self.requests}, []
        return found

    def respond(self, request):
        self.requests.append(request)
        if refusal := self.intercept(request):
            return *refusal, b""
        route = request.path.partition("?")[0].partition(f"/{self.name}/")[2]
        kind, revision, name = [*route.split("/", 2), "", ""][:3]
        commit = revision if revision in self.commits else self.head
        files = self.commits[commit]
        if kind == "revision":
            return 200, {}, json.dumps({"id": self.name, "sha": commit}).encode()
        if kind == "tree" and self.lists:
            return 200, {}, json.dumps([self.entry(*file) for file in files.items()]).encode()
        if kind != "resolve":
            return 404, {}, b""
        if name not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        entry = self.entry(name, contents := files[name])
        if name in self.damaged:
            contents = contents[:-2] + bytes([contents[-2] ^ 1]) + contents[-1:]
        return (
            200,
            {"ETag": f'"{entry.get("lfs", entry)["oid"]}"', "X-Repo-Commit": commit},
            contents,
        )

    @staticmethod
    def entry(name, contents):
        entry = {"type": "file", "path": name, "size": len(contents), "oid": git_hash(contents)}
        lfs = {
            "oid": hashlib.sha256(contents).hexdigest(),
            "size": len(contents),
            "pointerSize": 130,
        }
        return entry | {"lfs": lfs} if is_lfs(name) else entry


@contextlib.contextmanager
def serving_hub(home):
    """`home` is the HF_HOME of its clients."""
    hub = Hub(home)

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            token = self.headers["Authorization"]
            request = Request(self.command, self.path, token, time.monotonic())
            status, headers, body = hub.respond(request)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
