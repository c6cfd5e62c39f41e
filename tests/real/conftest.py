import pytest

from ..support import provision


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
            "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # Or each import of FlashInfer compiles for a minute.
        } | env
        (machine.cwd / "engine.py").write_text(source)
        finished = machine.run("/usr/bin/unshare", "-n", machine.engine_python, "engine.py", env=env)
        answers = [
            line.removeprefix("answer: ") for line in finished.stdout.splitlines() if line.startswith("answer: ")
        ]
        assert answers, finished.stdout + finished.stderr
        return answers

    return run
