"""Starts `kiln serve` on a free port of loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from pathlib import Path


class Server:
    def __init__(self, process, port):
        self.process, self.port = process, port
        self.url = f"http://127.0.0.1:{port}"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def send(self, path, body=None, method=None, headers=None):
        """Returns the connection. A body that is not bytes is sent as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = self.connect()
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def __call__(self, *arguments, **options):
        return receive(self.send(*arguments, **options))

    def wait_for(self, metric, holds):
        """Polls until the metric's value satisfies `holds`."""
        for _ in range(6000):
            if holds(self.metrics()[metric]):
                return
            time.sleep(0.01)
        raise AssertionError(f"{metric} stays at {self.metrics()[metric]}")

    def metrics(self):
        samples = [line.split() for line in self("/metrics")[1].splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in samples}


def receive(connection):
    """The status, and the body as text or JSON."""
    with contextlib.closing(connection):
        response = connection.getresponse()
        text = response.read().decode()
    is_json = text and response.headers["Content-Type"] == "application/json"
    return response.status, json.loads(text) if is_json else text


@contextlib.contextmanager
def serving(kiln, artifact, *flags, env=None, cwd=None):
    """`artifact` may also be a model's directory."""
    given = [artifact] if Path(artifact).is_dir() else ["-p", artifact]
    command = [kiln.path, "serve", *given, "--port", "0", *map(str, flags)]
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, cwd=cwd
    ) as process:
        try:
            lines = ""
            while not (found := re.search(r"at http://127\.0\.0\.1:(\d+)$", lines)):
                line = process.stderr.readline()
                assert line, lines
                lines += line
            yield Server(process, int(found[1]))
        finally:
            process.kill()
