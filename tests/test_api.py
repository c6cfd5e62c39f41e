import dataclasses
import enum
import pickle

import pytest

import vllm_doctor
from vllm_doctor import doctor
from vllm_doctor.probes.launch.settings import engine_arguments, read_launch

from .support.hardware import H100, RTX_5090
from .support.installs import MIDDLE, program, toolkit, write


@pytest.fixture
def unfit_snapshot(machine):
    machine.install(MIDDLE).with_gpus(RTX_5090, "12.8").doctor("snapshot", "-o", "host.json")
    return machine.cwd / "host.json"


def test_the_public_names():
    assert vllm_doctor.check is doctor.check
    assert set(vllm_doctor.__all__) == {
        *(
            "check",
            "check_cluster",
            "size",
            "lint",
            "Unjudged",
            "explain",
            "doctor",
            "Report",
            "Result",
            "Fix",
            "PreflightError",
            "UsageError",
            "__version__",
        )
    }


def test_a_report(unfit_snapshot):
    report = doctor.check(snapshot=unfit_snapshot)
    assert (report.ok, bool(report), report.exit_status, report.blocking) == (False, False, 1, ("driver.ptx",))
    assert report.results[0] is report["driver.ptx"]
    assert (report["driver.ptx"].code, report["driver.ptx"].scope) == ("ptx-too-new", "node")
    assert "gpu.arch" in report
    assert str(report).splitlines()[-1].startswith("UNFIT")
    with pytest.raises(KeyError):
        report["no.such"]
    with pytest.raises(vllm_doctor.PreflightError, match=r"driver\.ptx") as raised:
        report.raise_for_failures()
    assert pickle.loads(pickle.dumps(raised.value)).report == raised.value.report == report


@pytest.mark.parametrize(
    "options",
    [{"skip": ["driver.ptx"]}, {"only": "gpu, install"}, {"engine_args": {"attention_backend": "TRITON_ATTN"}}],
)
def test_options_apply_to_a_snapshot(unfit_snapshot, options):
    report = doctor.check(snapshot=unfit_snapshot, **options)
    report.raise_for_failures()
    assert report.ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"skip": ["gpu.ark"]}, "did you mean gpu.arch"),
        ({"skip": [1]}, "strings"),
        ({"only": []}, "names no check"),
        ({"fail_on": "sometimes"}, "fail, warn or never"),
        ({"timeout": "5"}, "positive number"),
        ({"python": 3}, "one path"),
        ({"engine_args": "model"}, "dict or an EngineArgs"),
        ({"engine_args": {"tensor_parallel_size": "two"}}, "tensor_parallel_size"),
    ],
)
def test_wrong_arguments_name_their_cause(options, words):
    with pytest.raises(vllm_doctor.UsageError, match=words):
        doctor.check(**options)


def test_engine_args_as_objects():
    backends = enum.Enum("Backends", "TRITON_ATTN")

    @dataclasses.dataclass
    class EngineArgs:
        tensor_parallel_size: int = 2
        pipeline_parallel_size: int = 3
        attention_backend: object = backends.TRITON_ATTN
        hf_token: str = "kept out"

    launch = read_launch(engine_arguments(EngineArgs()))
    assert (launch.given, launch.workers, launch.attention_backend) == (True, 6, "TRITON_ATTN")
    assert "kept out" not in repr(launch)


def test_check_leaves_the_caller_as_it_was(machine):
    machine.install(MIDDLE).with_gpus(H100, "12.9").with_toolkit("12.9")
    source = """
        import multiprocessing, psutil, signal, threading
        def state():
            me = psutil.Process()
            return (
                dict(os.environ), list(sys.path), os.getcwd(), multiprocessing.get_start_method(allow_none=True),
                {"torch", "vllm", "flashinfer", "pynvml"} & set(sys.modules),
                [m.path for m in me.memory_maps() if "libcuda" in m.path or "libnvidia" in m.path],
                me.children(), me.num_fds(), threading.active_count(), signal.getsignal(signal.SIGCHLD), sys.stdout,
            )
        before = state()
        first = doctor.check()
        assert state() == before, (before, state())
        libcuda = ctypes.CDLL("libcuda.so.1")
        assert doctor.check() == first
        assert libcuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3
        report()
    """
    assert machine.script(source).status("gpu.arch") == "pass"


def test_setuptools_can_be_imported_after_a_check(healthy):
    """vLLM imports it on its way to a start. Before Python 3.12, a search for pip can break that."""
    assert healthy.script("doctor.check()\nimport setuptools\nreport()").status("install.build") == "pass"


@pytest.mark.parametrize(
    "source",
    [
        "import threading; thread = threading.Thread(target=report); thread.start(); thread.join()",
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); report()",
        "import asyncio\nasync def main(): report()\nasyncio.run(main())",
        "import multiprocessing as m\np = m.get_context('fork').Process(None, report, daemon=1); p.start(); p.join()",
        "os.close(0); report()",
        "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); report()",
        "sys.path += [None, b'bytes']; report()",
        "import threading; threading.stack_size(2**46); report()",
    ],
)
def test_check_works_in_odd_callers(machine, source):
    verdict = machine.install(MIDDLE).with_gpus(RTX_5090, "12.8").script(source)
    assert verdict.problems == {"driver.ptx": "fail ptx-too-new"}


def test_children_run_nothing_from_the_working_directory(machine):
    machine.install(MIDDLE).with_gpus(H100, "12.9")
    trap = "open('executed', 'w')"
    elsewhere = write(
        machine.folder / "elsewhere", {f"{name}.py": trap for name in ("ctypes", "pynvml", "re", "__future__")}
    )
    other = program(machine.bin / "python", f'exec {machine.python} "$@"')
    verdict = machine.script(f"os.chdir({str(elsewhere)!r}); report(python={str(other)!r})")
    assert verdict.problems == {}
    assert not (elsewhere / "executed").exists()


def test_a_pool_that_is_forked_meanwhile_does_not_hold_up_a_check_in_a_thread(healthy):
    """The fork is made to come while the child's pipes are open in our process."""
    verdict = healthy.script(
        """
        import subprocess, threading, time
        is_starting, start_child = threading.Event(), subprocess.Popen._execute_child
        def slowly(*arguments):
            if arguments[1][-1] == "--version":
                is_starting.set()
                time.sleep(0.3)
            start_child(*arguments)
        subprocess.Popen._execute_child = slowly
        def fork_a_pool():
            is_starting.wait()
            if os.fork() == 0:
                os.close(1), os.close(2), time.sleep(8), os._exit(0)
        threading.Thread(target=fork_a_pool).start()
        report(timeout=6, only="toolchain.nvcc,driver")
        """,
        CUDA_HOME=str(toolkit(healthy.folder / "cuda", "12.9")),
    )
    assert verdict.failures == [] and verdict.status("driver.init") == "pass"


def test_a_check_survives_other_code_that_parses_python_at_the_same_time(miniature):
    """Some CPython releases share one counter among all parses. The collector is what lets another one cut in."""
    verdict = miniature.script("""
        import ast, gc

        cut_into = set()

        def cut_in(phase, info):
            frame = sys._getframe(1)
            if frame.f_code is ast.parse.__code__ and (source := frame.f_locals["source"]) not in cut_into:
                if frame.f_lineno > frame.f_code.co_firstlineno:
                    ast.parse("0")
                    cut_into.add(source)

        if __name__ == "__main__":
            gc.callbacks.append(cut_in)
            gc.set_threshold(10)
            report(engine_args={"max_model_len": 4096})
    """)
    assert (verdict.failures, verdict.status("launch.arguments"), verdict.status("gpu.arch")) == ([], "pass", "pass")
