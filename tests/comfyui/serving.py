"""A ComfyUI server on loopback, and its HTTP interface."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

import pytest


class Server:
    def __init__(self, url, process):
        self.url, self.process = url, process

    def request_json(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(self.url + path, data, {"Content-Type": "application/json"})) as response:
            return json.loads(response.read() or "null")

    def queue_nodes(self, **nodes):
        """Queue `nodes`, each a type and its inputs, and return the job id.

        An input whose value is a node's name is linked to that node's first output.
        """
        schemas = {
            node_type: self.request_json(f"/object_info/{node_type}")[node_type]["input"]["required"]
            for node_type, _ in nodes.values()
        }
        prompt = {}
        for name, (node_type, inputs) in nodes.items():
            linked_inputs = {key: [value, 0] if value in list(nodes) else value for key, value in inputs.items()}
            prompt[name] = {"class_type": node_type, "inputs": dict(_get_defaults(schemas[node_type])) | linked_inputs}
        response = self.request_json("/prompt", {"prompt": prompt})
        assert response["node_errors"] == {}
        return response["prompt_id"]

    def wait_for_job(self, job_id):
        deadline = time.monotonic() + 400
        while not (history := self.request_json(f"/history/{job_id}").get(job_id)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return history

    def get_outputs(self, job_id):
        history = self.wait_for_job(job_id)
        assert history["status"]["status_str"] == "success", history["status"]["messages"][-1]
        return history["outputs"]


def _get_defaults(inputs):
    for key, (_, *rest) in inputs.items():
        options = rest[0] if rest else {}
        if "default" in options or options.get("options"):
            yield key, options["default"] if "default" in options else options["options"][0]


@contextmanager
def run_server(comfyui, base_directory, *flags, python=sys.executable, **environment):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [python, "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(port), "--disable-api-nodes"]
    command += [
        "--disable-auto-launch",
        "--base-directory",
        base_directory,
        "--database-url",
        f"sqlite:///{base_directory}/user/c.db",
    ]
    with (base_directory / "server.log").open("w") as log:
        process = subprocess.Popen(
            [*command, *flags], cwd=comfyui, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        server, deadline = Server(f"http://127.0.0.1:{port}", process), time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                server.request_json("/system_stats")
                break
            time.sleep(0.5)
        else:
            pytest.fail(f"ComfyUI did not start:\n{(base_directory / 'server.log').read_text()}")
        yield server
    finally:
        process.kill()
        process.wait()
