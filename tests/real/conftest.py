import pytest

from ..support import provision


@pytest.fixture
def stock(machine):
    """Points the machine at a stock install of a vLLM release, with a complete toolkit."""

    def use(version, gpus, cuda):
        machine.engine_python = provision.vllm_python(version)
        machine.options = ["--python", machine.engine_python]
        return machine.with_gpus(gpus, cuda).with_toolkit(cuda)

    return use


@pytest.fixture
def engine(machine):
    """Runs real vLLM, torch or FlashInfer code, without a network. Gives what it printed after `answer:`."""
    provision.require_root()
    provision.require("unshare")

    def run(source, **env):
        env = {
            "PATH": f"{machine.engine_python.parent}:/usr/bin:/bin",
            "PYTHONPYCACHEPREFIX": str(provision.ROOT / "bytecode"),
            "VLLM_NO_USAGE_STATS": "1",
        } | env
        (machine.cwd / "engine.py").write_text(source)
        finished = machine.run("/usr/bin/unshare", "-n", machine.engine_python, "engine.py", env=env)
        answers = [
            line.removeprefix("answer: ") for line in finished.stdout.splitlines() if line.startswith("answer: ")
        ]
        assert answers, finished.stdout + finished.stderr
        return answers

    return run
