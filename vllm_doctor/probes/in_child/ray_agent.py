"""What runs on each node of a Ray cluster. It is sent whole, so it imports nothing of ours."""

from __future__ import annotations

import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# The working directory leaves the path before any import.
_BOOT = (
    "import sys; del sys.path[: sys.path[0] == '']; "
    "sys.path.insert(0, sys.argv[1] + '/own'); sys.path += [sys.argv[1] + '/spare', sys.argv[2]]; "
    "from vllm_doctor.cli.on_node import main; main()"
)
_GRACE = 2


class Agent:
    def __init__(self) -> None:
        self._bundle = io.BytesIO()

    def take(self, piece: bytes) -> None:
        self._bundle.write(piece)

    def examine(self, request: dict[str, Any]) -> dict[str, Any]:
        """The node's snapshot as text, and the port at which it greets its peers."""
        import psutil  # Ray brings a copy, which is built for this node.

        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFLIGHT_")}
        env["PREFLIGHT_NO_CACHE"] = "1"  # Nothing is left on the node.
        with tempfile.TemporaryDirectory(prefix="vllm-doctor-") as folder:
            zipfile.ZipFile(self._bundle).extractall(folder)
            child = subprocess.run(
                [sys.executable, "-c", _BOOT, folder, os.path.dirname(psutil.__path__[0])],
                input=json.dumps(request).encode(),
                capture_output=True,
                env=env,
                timeout=request["seconds"] + _GRACE,
                check=False,
            )
        if child.returncode:
            last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            return {"broke": "".join(last_words) or f"it exited with status {child.returncode}"}
        network = json.loads(child.stdout)["facts"].get("network", {})
        return {"snapshot": child.stdout.decode(), **self._listen(network.get("address"))}

    def _listen(self, address: str | None) -> dict[str, Any]:
        if not address:
            return {}
        try:
            server = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        except (OSError, ValueError, TypeError):
            return {}
        # By this a peer knows that it reached this very node.
        greeting = os.urandom(8).hex()
        threading.Thread(target=self._greet, args=(server, greeting), daemon=True).start()
        return {"door": (address, server.getsockname()[1], greeting)}

    def _greet(self, server: socket.socket, greeting: str) -> None:
        while True:
            try:
                with server.accept()[0] as connection:
                    connection.sendall(greeting.encode())
            except ConnectionError:
                continue

    def reach(self, doors: dict[str, tuple[str, int, str]], seconds: float) -> dict[str, str]:
        """Why each that failed did."""

        def knock(door: tuple[str, int, str]) -> str:
            try:
                with socket.create_connection(door[:2], seconds) as connection:
                    return "" if connection.recv(64).decode("latin-1") == door[2] else "another host answered"
            except OSError as error:
                return str(error.strerror or "no answer").lower()

        with ThreadPoolExecutor(max(1, min(len(doors), 512))) as pool:
            return {node: why for node, why in zip(doors, pool.map(knock, doors.values())) if why}
