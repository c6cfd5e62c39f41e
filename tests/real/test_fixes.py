"""Each test makes a fault in a real install, applies the fix that `explain` prints, and sees the fault gone."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from vllm_doctor import doctor

from ..support import checkpoints, drawn_launches, provision, rehearsing
from .test_package_extensions import ADAPTER, NEEDED

pytestmark = pytest.mark.wheels


class Install:
    def __init__(self, python, folder):
        self.python, self.folder = python, folder
        self.site = python.parents[1] / f"lib/python{provision.PYTHON_VERSION}/site-packages"

    def run(self, source, setting="true"):
        """The exit status and the output. `setting` is a line of shell that comes first."""
        (self.folder / "job.py").write_text(source)
        command = ["unshare", "-n", "sh", "-c", f'{setting}; exec "$0" job.py 2>&1', self.python]
        env = rehearsing.environment(self.python, self.folder, {})
        finished = subprocess.run(command, env=env, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=False)
        return finished.returncode, finished.stdout

    def failure(self, source, setting="true", more=""):
        status, log = self.run(source, setting)
        report = doctor.explain(log + more)
        assert status and report.blocking, log
        return report.results[0]

    def pip(self, command):
        """uv runs pip's arguments, as it links the gigabytes that pip would copy."""
        python, option, pip, verb, *arguments = shlex.split(command)
        assert (python, option, pip) == ("python", "-m", "pip")
        provision.uv_pip(verb, *arguments)(self.python)

    def pip_show(self):
        show = [sys.executable, "-m", "pip", "--python", self.python, "show", "vllm"]
        return subprocess.run(show, capture_output=True, text=True, check=True).stdout

    def works(self, source, setting="true"):
        status, log = self.run(source, setting)
        assert status == 0, log


@pytest.fixture
def copy_of(tmp_path):
    def make(version):
        provision.copy_install(version, tmp_path / "env")
        return Install(tmp_path / "env/bin/python", tmp_path)

    yield make
    provision.run("rm", "-rf", tmp_path / "env")


def test_a_trainer_that_was_written_for_an_older_vllm(copy_of):
    install = copy_of("0.26.0")
    uses = {
        "vllm-lacks-module": "import vllm.lora.models",
        "vllm-lacks-keyword": "from vllm.engine.arg_utils import EngineArgs\nEngineArgs(model='.', task='generate')",
    }
    (install.site / "trainer").mkdir()
    commands = set()
    for number, (code, source) in enumerate(uses.items()):
        (install.site / f"trainer/part{number}.py").write_text(source)
        result = install.failure(f"import trainer.part{number}")
        assert (result.id, result.code) == ("install.versions", code) and result.summary.startswith("trainer ")
        commands.add(result.fixes[0].command)
    (command,) = commands
    install.pip(command)
    install.works("import trainer.part0, trainer.part1")


def test_a_name_that_moved(tmp_path):
    install = Install(provision.vllm_python("0.35.0"), tmp_path)
    result = install.failure("from vllm.utils import FlexibleArgumentParser", more=install.pip_show())
    module = result.fixes[0].text.partition(" it is in ")[2].partition(". ")[0]
    install.works(f"from {module} import FlexibleArgumentParser")


@pytest.mark.parametrize(
    ("change", "source", "code"),
    [
        (("uninstall", "cachetools"), "import vllm.utils.cache", "requirement-unmet"),
        (("install", "--no-deps", "pydantic==1.10.22"), "import vllm.config", "requirement-unmet"),
        ("vllm/logprobs.py", "import vllm.outputs", "vllm-files-mixed"),
    ],
    ids=["absent", "another version", "a file of vLLM"],
)
def test_a_dependency(copy_of, change, source, code):
    install = copy_of("0.12.0")
    if isinstance(change, str):
        (install.site / change).unlink()
    else:
        provision.uv_pip(*change)(install.python)
    result = install.failure(source, more=install.pip_show())
    assert (result.id, result.code) == ("install.versions", code)
    install.pip(result.fixes[0].command)
    install.works(source)


def test_an_extension_for_another_torch(copy_of):
    install = copy_of("0.26.0")
    provision.uv_pip("install", "--no-deps", "lmcache==0.3.15", *NEEDED)(install.python)
    # This LMCache is built for CUDA 12. With that runtime at hand, only torch is left to refuse it.
    runtime = f"export LD_LIBRARY_PATH={provision.vllm_site('0.12.0')}/nvidia/cuda_runtime/lib"
    source = f"import torch\ntorch.cuda.is_available = lambda: True\nimport {ADAPTER}"
    result = install.failure(source, runtime, more=install.pip_show())
    assert (result.id, result.code) == ("install.abi", "package-extension") and "lmcache" in result.summary
    path = f"{install.python.parent}:{os.environ['PATH']}"
    provision.run(sys.executable, "-m", *shlex.split(result.fixes[0].command), env=os.environ | {"PATH": path})
    install.works(source, runtime)


def test_a_log_level(tmp_path):
    install, fault = Install(provision.vllm_python("0.12.0"), tmp_path), "export VLLM_LOGGING_LEVEL=loud"
    result = install.failure("import vllm.logger", fault)
    assert result.id == "launch.environment"
    install.works("import vllm.logger", f"{fault}; {result.fixes[0].command}")


def test_a_split_that_marlin_refuses(tmp_path):
    install = Install(provision.vllm_python("0.12.0"), tmp_path)
    source = (
        "from vllm.model_executor.layers.quantization.utils.marlin_utils import verify_marlin_supports_shape\n"
        "verify_marlin_supports_shape(128 // {}, 4096, 4096, 128)"
    )
    result = install.failure(source.format(8), more="non-default args: {'tensor_parallel_size': 8}")
    assert result.fixes[0].command == "--tensor-parallel-size 2 --pipeline-parallel-size 4"
    install.works(source.format(2))
    assert install.run(source.format(4))[0]


_LOG_ARGUMENTS = """
from vllm.entrypoints.launchers.cli_args import make_arg_parser
from vllm.entrypoints.serve.utils.api_utils import get_non_default_args
from vllm.utils.argparse_utils import FlexibleArgumentParser
print("non-default args:", get_non_default_args(make_arg_parser(FlexibleArgumentParser()).parse_args({})))
"""


def test_the_rehearsal_command_gives_vllm_the_same_arguments(tmp_path):
    install = Install(provision.cpu_engine_python(), tmp_path)
    lists = ["m", "--allowed-origins", '["a", "b"]', "--middleware", "a.A", "--middleware", "b.B"]
    lists += ["--served-model-name", "x", "y", "--cudagraph-capture-sizes", "1", "2", "--no-enable-prefix-caching"]

    def logged(words):
        return next(line for line in install.run(_LOG_ARGUMENTS.format(words))[1].splitlines() if "non-default" in line)

    line = logged([*lists, "--chat-template", "{{ 'a' }}\n{{ \"b\" }}"])
    command = doctor.explain(f"{line}\nKeyError: 'layers.0.weight'").results[0].fixes[-1].command
    again = logged(shlex.split(command.partition(" vllm serve ")[2]))
    assert again.partition("args: ")[2] == logged(lists).partition("args: ")[2]


def start(folder, *arguments, env=None):
    words = ["model", *drawn_launches.SMALL_ENGINE, *arguments]
    return rehearsing.really_start(provision.cpu_engine_python(), folder, words, seconds=900, env=env)


def test_a_misspelled_parser(tmp_path):
    checkpoints.write(tmp_path / "model", tokens=["<think>", "</think>"])
    outcome, log = start(tmp_path, "--reasoning-parser", "deepseek-r1")
    assert outcome == "crashes"
    assert start(tmp_path, *shlex.split(doctor.explain(log)["launch.arguments"].fixes[0].command))[0] == "starts"


def test_a_folder_for_sockets_that_is_missing(tmp_path):
    checkpoints.write(tmp_path / "model")
    _, log = start(tmp_path, env={"VLLM_RPC_BASE_PATH": "/absent"})
    name, value = doctor.explain(log)["launch.environment"].fixes[0].command.removeprefix("export ").split("=")
    assert start(tmp_path, env={name: value})[0] == "starts"


def test_a_number_in_quotes_in_the_config(tmp_path):
    checkpoints.write(tmp_path / "model", checkpoints.TINY | {"rms_norm_eps": "1e-5"})
    assert "type str for rms_norm_eps" in doctor.explain(start(tmp_path)[1])["model.architecture"].summary


_SCRIPT = """
from vllm import LLM
if __name__ == "__main__":
    small = dict(gpu_memory_utilization=0.1, kv_cache_memory_bytes=2 * 10**8, max_num_seqs=4)
    engine = LLM("model", enforce_eager=True, **small)
    engine.generate({{"prompt_token_ids": [{}]}})
"""
_LOOPBACK = "ip link set lo up"


def test_a_script_that_is_read_from_a_pipe(tmp_path):
    checkpoints.write(tmp_path / "model")
    install, piped = Install(provision.cpu_engine_python(), tmp_path), 'exec "$0" - <job.py 2>&1'
    result = install.failure(_SCRIPT.format(1), f"{_LOOPBACK}; export VLLM_WORKER_MULTIPROC_METHOD=spawn; {piped}")
    assert result.code == "script-not-a-file" and result.fixes[0].text.startswith("Save the script in a file")
    install.works(_SCRIPT.format(1), f"{_LOOPBACK}; export VLLM_WORKER_MULTIPROC_METHOD=spawn")


def test_a_request_that_vllm_refuses_with_a_type_of_its_own(tmp_path):
    checkpoints.write(tmp_path / "model")
    result = Install(provision.cpu_engine_python(), tmp_path).failure(_SCRIPT.format(5000), _LOOPBACK)
    assert (result.id, result.summary) == (
        "launch.requests",
        "vLLM refuses the request: Token id 5000 is out of vocabulary.",
    )


def test_a_checkpoint_without_its_mtp_head(tmp_path):
    checkpoints.write(tmp_path / "model", checkpoints.TINY_GLM)
    _, log = start(tmp_path, "--speculative-config", json.dumps({"method": "mtp", "num_speculative_tokens": 1}))
    result = doctor.explain(log).results[0]
    assert result.code == "mtp-head-missing" and "leave --speculative-config out" in result.fixes[0].text, log
    assert start(tmp_path)[0] == "starts"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--compilation-config", '{"cudagraph_mode": "FULL_DECODE"}'], "launch.arguments bad-value"),
        (["--middleware", "absent.Middleware"], "launch.features class-missing"),
        (
            ["--tool-parser-plugin", "/absent.py", "--tool-call-parser", "a", "--enable-auto-tool-choice"],
            "launch.features class-missing",
        ),
        (["tail", "-f", "/dev/null"], "launch.arguments command-as-arguments"),
    ],
    ids=["graph mode", "middleware", "tool plug-in", "entry point"],
)
def test_a_whole_log_names_the_one_fault(tmp_path, arguments, problem):
    checkpoints.write(tmp_path / "model")
    assert [f"{each.id} {each.code}" for each in doctor.explain(start(tmp_path, *arguments)[1]).results] == [problem]


def test_a_notebooks_output_has_no_file_descriptor(tmp_path):
    install = Install(provision.vllm_python("0.12.0"), tmp_path)
    source = "import io, sys\nfrom vllm.utils.system_utils import suppress_stdout\n"
    source += "sys.stdout = io.StringIO()\nwith suppress_stdout():\n    pass\n"
    result = install.failure(source)
    assert result.code == "output-not-a-file"
    install.works(source, result.fixes[0].command)


def test_a_keyword_that_only_later_releases_take(tmp_path):
    source = "from vllm import SamplingParams\nSamplingParams(structured_outputs=None)\n"
    old = Install(provision.vllm_python("0.8.5.post1"), tmp_path)
    result = old.failure(source, more=old.pip_show())
    assert "structured_outputs is in vLLM 0.11.0 and later" in result.summary
    Install(provision.vllm_python("0.12.0"), tmp_path).works(source)
