"""Variables that name a path or an interface."""

import socket
import tempfile
import uuid
from pathlib import Path

import pytest

from ..support.hardware import H100
from ..support.models import SMALL

UNUSABLE = {"launch.environment": "fail unusable-path"}


@pytest.mark.parametrize("length", [70, 71])
@pytest.mark.parametrize("variable", ["TMPDIR", "VLLM_RPC_BASE_PATH"])
def test_a_folder_that_is_too_long_for_a_socket(miniature, variable, length):
    with tempfile.TemporaryDirectory(dir="/tmp") as above, socket.socket(socket.AF_UNIX) as server:
        (folder := Path(f"{above}/".ljust(length, "x"))).mkdir()
        miniature.env[variable] = str(folder)
        verdict = miniature.serve(SMALL)
        try:
            server.bind(f"{folder}/{uuid.uuid4()}")
            assert (length, verdict.problems) == (70, {})
        except OSError:
            assert (length, verdict.problems) == (71, UNUSABLE)
            assert miniature.serve_with_fix(verdict, "launch.environment", SMALL).problems == {}


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"TMPDIR": "/absent" * 20}, None),
        ({"PROMETHEUS_MULTIPROC_DIR": "metrics"}, "fail unusable-path"),
        ({"PROMETHEUS_MULTIPROC_DIR": "."}, None),
        ({"VLLM_RPC_BASE_PATH": "sockets"}, "fail unusable-path"),
        ({"VLLM_LOGGING_CONFIG_PATH": "/etc/absent.json"}, "fail unusable-path"),
        ({"VLLM_LOGGING_CONFIG_PATH": "model/config.json"}, None),
        ({"VLLM_LOGGING_LEVEL": "verbose"}, "fail bad-variable"),
        ({"VLLM_LOGGING_LEVEL": "debug"}, None),
        ({"GLOO_SOCKET_IFNAME": "absent0"}, "fail interface-missing"),
        ({"GLOO_SOCKET_IFNAME": "lo"}, None),
        ({"NCCL_SOCKET_IFNAME": "absent"}, None),
    ],
    ids=str,
)
def test_a_variable(miniature, variables, problem):
    miniature.env |= variables | {"PATH": f"{miniature.bin}:/bin"}
    verdict = miniature.serve(SMALL)
    assert verdict.problems == ({"launch.environment": problem} if problem else {})
    if problem:
        assert miniature.serve_with_fix(verdict, "launch.environment", SMALL).problems == {}


def test_nccl_needs_its_interface_only_for_several_workers_on_this_very_host(miniature):
    miniature.with_gpus([H100] * 2, "12.9").env["NCCL_SOCKET_IFNAME"] = "absent"
    assert miniature.serve(SMALL, "-tp", "2").problems == {"launch.environment": "fail interface-missing"}
    assert miniature.judge("--assume-gpu", "H100", "--", "vllm", "serve", "model", "-tp", "2").problems == {}
