"""Runs an HTTP server as one or several processes, each on its own port of loopback."""

import contextlib
import http.client
import socket
import time
from collections.abc import Iterator, Sequence

from benchmark.bench import BenchError
from benchmark.server import Server

START_SECONDS = 600


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        try:
            client.request("GET", "/health")
            return client.getresponse().status == 200
        except OSError:
            return False


class Deployment(contextlib.ExitStack):
    """Starts a process for each command, which must take `--host` and `--port`."""

    def __init__(self, commands: Sequence[Sequence[object]]) -> None:
        super().__init__()
        self.ports = free_ports(len(commands))
        self.servers = [
            self.enter_context(
                contextlib.closing(Server([*command, "--host", "127.0.0.1", "--port", port]))
            )
            for command, port in zip(commands, self.ports, strict=True)
        ]

    def wait_until_healthy(self) -> None:
        """Leaves the processes suspended."""
        deadline = time.monotonic() + START_SECONDS
        with self.running():
            for server, port in zip(self.servers, self.ports, strict=True):
                while not is_healthy(port):
                    if server.process.poll() is not None:
                        raise server.failure()
                    if time.monotonic() > deadline:
                        raise BenchError(f"the server did not start in {START_SECONDS} seconds")
                    time.sleep(0.1)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server.running())
            yield
