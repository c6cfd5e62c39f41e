import pytest

from vllm_doctor.probes.script import MAX_BYTES, read_script

from ..support.hardware import H100, T4
from ..support.installs import MIDDLE, NEW, OLD, cpu_install
from ..support.machine import Verdict

CU_INIT = "assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0\n"
SPAWN = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "RANK": "0", "WORLD_SIZE": "2"}
IN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


def guarded(arguments=""):
    return f"if __name__ == '__main__': report({arguments})\n"


def loaded(module, function, value):
    """A module that the script has imported; tests/real does this with the real torch."""
    return f"sys.modules[{module!r}] = type('M', (), {{{function!r}: staticmethod(lambda: {value})}})\n"


class TestFork:
    @pytest.mark.parametrize(
        ("env", "engine_args", "status"),
        [
            ({}, None, "fail"),
            ({"VLLM_WORKER_MULTIPROC_METHOD": "fork"}, None, "fail"),
            (SPAWN, None, "pass"),
            (TORCHRUN, None, "warn"),
            (TORCHRUN, {"distributed_executor_backend": "external_launcher"}, "pass"),
            (TORCHRUN, {"model": "m"}, "fail"),
            (IN_PROCESS, None, "pass"),
            (IN_PROCESS | {"STANDIN_GPUS": f"{H100};{H100}"}, {"tensor_parallel_size": 2}, "fail"),
            (IN_PROCESS | {"STANDIN_GPUS": f"{H100};{H100}"}, None, "warn"),
            ({}, {"distributed_executor_backend": "ray"}, "warn"),
        ],
    )
    def test_after_cuinit(self, healthy, env, engine_args, status):
        verdict = healthy.script(CU_INIT + guarded(f"engine_args={engine_args}"), **env)
        assert verdict.problems == ({} if status == "pass" else {"process.fork": f"{status} cuda-before-fork"})
        assert verdict.status("process.fork") == status

    @pytest.mark.parametrize(
        "before", ["", "ctypes.CDLL('libcuda.so.1')\n", "ctypes.CDLL('libnvidia-ml.so.1').nvmlInit_v2()\n"]
    )
    def test_loading_is_not_initialising(self, healthy, before):
        assert healthy.script(before + guarded()).status("process.fork") == "pass"

    def test_multiprocessings_own_start_method_does_not_help(self, healthy):
        source = CU_INIT + "import multiprocessing; multiprocessing.set_start_method('spawn')\n" + guarded()
        assert healthy.script(source).status("process.fork") == "fail"

    def test_vllm_notices_torchs_own_initialisation(self, healthy):
        verdict = healthy.script(CU_INIT + loaded("torch.cuda", "is_initialized", True) + guarded())
        assert "torch has initialised CUDA" in verdict["process.fork"]["summary"]
        assert verdict.problems == {}

    @pytest.mark.parametrize(("shape", "status"), [(MIDDLE, "fail"), (NEW, "pass")])
    def test_what_makes_vllm_spawn_is_read_from_its_source(self, machine, shape, status):
        machine.install(shape).with_gpus(H100, "13.2")
        assert (
            machine.script(loaded("torch._C", "_cuda_isInBadFork", True) + guarded()).status("process.fork") == status
        )
        assert machine.script(CU_INIT + "sys.argv.append('--numa_bind')\n" + guarded()).status("process.fork") == status
        edited = machine.judge_edited(process={"cuda_initialised": True}, host={"wsl": True})
        assert edited.status("process.fork") == status

    def test_an_engine_inside_a_bad_fork(self, healthy):
        verdict = healthy.script(loaded("torch._C", "_cuda_isInBadFork", True) + guarded(), **IN_PROCESS)
        assert verdict.problems == {"process.fork": "fail already-forked"}

    def test_the_v0_engine_forks_nothing_for_one_gpu(self, machine):
        machine.install(OLD).with_gpus(T4, "12.4")
        assert machine.script(CU_INIT + guarded()).status("process.fork") == "warn"
        assert machine.script(CU_INIT + guarded(), VLLM_USE_V1="0").status("process.fork") == "pass"

    def test_the_command_has_no_launch_script_to_examine(self, healthy):
        assert healthy.judge().status("process.fork") == "skip"


class TestMainGuard:
    UNGUARDED = "report()\nfrom vllm import LLM\nllm = LLM('m')\n"

    def test_it_matters_only_with_spawn(self, healthy):
        assert healthy.script(self.UNGUARDED).problems == {}
        assert healthy.script(self.UNGUARDED, **SPAWN, **IN_PROCESS).problems == {}
        verdict = healthy.script(self.UNGUARDED, **SPAWN)
        assert verdict.problems == {"process.main_guard": "fail unguarded-engine"}
        assert verdict["process.main_guard"]["summary"].startswith("Line 7 of")

    def test_torchrun_only_warns(self, healthy):
        assert healthy.script(self.UNGUARDED, **SPAWN, **TORCHRUN).status("process.main_guard") == "warn"

    def test_the_cpu_back_end_always_spawns(self, machine):
        cpu_install(machine.site)
        assert machine.script(self.UNGUARDED).status("process.main_guard") == "fail"

    def test_the_doctor_itself_may_be_called_outside_the_guard(self, healthy):
        source = "report()\nimport vllm\nif __name__ == '__main__':\n    vllm.LLM('m')\n"
        assert healthy.script(source, **SPAWN).problems == {}

    def test_an_engine_that_cannot_be_followed_warns(self, healthy):
        verdict = healthy.script("report()\nimport harness\nharness.run()\n", **SPAWN)
        assert verdict.problems == {"process.main_guard": "warn no-guard"}

    def test_programs_without_a_script_file(self, healthy):
        source = "import json, vllm_doctor; print(json.dumps(vllm_doctor.check().to_dict()))"
        assert Verdict(healthy.run(healthy.python, "-c", source, env=SPAWN)).problems == {}
        from_stdin = Verdict(healthy.run(healthy.python, "-", env=SPAWN, input=source))
        assert from_stdin.problems == {"process.main_guard": "warn script-from-stdin"}


CERTAIN, POSSIBLE, SAFE = True, False, None
SCRIPTS = [
    ("LLM()", CERTAIN),
    ("import vllm as v; v.LLM()", CERTAIN),
    ("from vllm import LLM as Engine; Engine()", CERTAIN),
    ("from vllm import LLMEngine; LLMEngine.from_engine_args()", CERTAIN),
    ("def main(): build()\ndef build(): LLM()\nmain()", CERTAIN),
    ("class Server:\n  def __init__(self): LLM()\nServer()", CERTAIN),
    ("import asyncio\nasync def main(): LLM()\nasyncio.run(main())", CERTAIN),
    ("try:\n  LLM()\nfinally:\n  pass", CERTAIN),
    ("for name in 'ab':\n  LLM()", CERTAIN),
    ("if len(sys.argv) > 5: sys.exit(1)\nLLM()", CERTAIN),
    ("LLM()\nif __name__ == '__main__': pass", CERTAIN),
    ("if __name__ == '__main__': pass\nelse: LLM()", CERTAIN),
    ("if __name__ in ('__main__', '__mp_main__'): LLM()", CERTAIN),
    ("if len(sys.argv) == 1: LLM()", POSSIBLE),
    ("while LLM(): break", POSSIBLE),
    ("match LLM():\n  case _: pass", POSSIBLE),
    ("if __name__ == '__main__': LLM()", SAFE),
    ("if '__main__' == __name__: LLM()", SAFE),
    ("if __name__ in ['__main__']: LLM()", SAFE),
    ("if __name__ == '__main__' and sys.argv: LLM()", SAFE),
    ("if __name__ != '__main__': sys.exit()\nLLM()", SAFE),
    ("def main():\n  if not __name__ == '__main__': return\n  LLM()\nmain()", SAFE),
    ("def main(): LLM()\nif __name__ == '__main__': main()", SAFE),
    ("def again(n): n and again(n - 1)\nagain(1)\nlater = lambda: LLM()", SAFE),
    ("while sys.argv:\n  if __name__ == '__main__': LLM()\n  break", SAFE),
    ("class Server:\n  def start(self): LLM()\nServer()", SAFE),
]
PRELUDE = "import sys\nfrom vllm import LLM\n"


@pytest.mark.parametrize(("source", "expected"), SCRIPTS)
def test_reading_a_script_agrees_with_running_it_as_a_child_would(machine, source, expected):
    script = read_script("launch.py", (PRELUDE + source).encode())
    assert (script.engine_is_certain if script.engine_line else None) is expected

    engine = "class LLM:\n  def __init__(self): print('started')\n  from_engine_args = classmethod(lambda cls: cls())\n"
    (machine.site / "vllm.py").write_text(engine + "LLMEngine = LLM\n")
    (machine.cwd / "launch.py").write_text(PRELUDE + source)
    child = machine.run(machine.python, "-c", "import runpy; runpy.run_path('launch.py', run_name='__mp_main__')")
    assert ("started" in child.stdout, child.stderr) == (expected is not SAFE, "")


def test_another_librarys_llm_is_not_an_engine():
    assert read_script("s.py", b"from crew import LLM\nLLM()").engine_line is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_scripts_as_editors_save_them(encoding):
    source = f"# coding: {encoding.removesuffix('-sig')}\r\nfrom vllm import LLM\r\nLLM('\xe9')\r\n"
    assert read_script("s.py", source.encode(encoding)).engine_line == 3


@pytest.mark.parametrize(
    "source", [b"def (", b"\0", b"x = " + b"1+" * 100_000 + b"1", b"#" * (MAX_BYTES + 1)], ids=range(4)
)
def test_a_script_that_cannot_be_read_says_so(source):
    assert read_script("s.py", source).error
