"""Errors that no signature knows, named by their kind and by what each release has."""

# ruff: noqa: E501
import ast

import pytest

from scripts.catalogue.messages import raised_under
from scripts.members import members_in
from vllm_doctor import doctor
from vllm_doctor.contract import Snapshot
from vllm_doctor.logs.diagnosis import cause_of_run
from vllm_doctor.logs.kinds import kinds

from .test_stages import LOADING, ODD, traceback

PIP = "python -m pip install "
MODEL, TRAINER, PROFILING = (
    "vllm/model_executor/models/llama.py forward",
    "my_trainer/a.py f",
    "vllm/v1/worker/gpu_model_runner.py profile_run",
)
LOOP = "vllm/v1/engine/core.py run_busy_loop"
NO_CACHE = "export VLLM_DISABLE_COMPILE_CACHE=1"
NINJA = "subprocess.CalledProcessError: Command '['ninja', '-C', '/c/flashinfer']' returned non-zero exit status 1."
# The release; the frames; the error; the result; the first command among its fixes.
CASES = [
    (None, ["triton/compiler/compiler.py __init__"], "json.decoder.JSONDecodeError: Expecting value", "host.disk cache-damaged", NO_CACHE),
    (None, ["vllm/compilation/compiler_interface.py compile"], "torch._dynamo.exc.BackendCompilerFailed: backend='odd' raised:\nAssertionError: failed to get the hash of the compiled graph", "host.disk cache-damaged", NO_CACHE),
    (None, ["vllm/compilation/compiler_interface.py load", "torch/_inductor/odd.py f"], ODD, "host.disk cache-damaged", NO_CACHE),
    (None, ["vllm/multimodal/processing.py apply"], "ValueError: Failed to apply OddProcessor on data={}", "model.tokenizer input-refused", PIP + "--upgrade vllm transformers"),
    (None, ["flashinfer/sampling.py top_k"], NINJA, "toolchain.nvcc build-failed", "export VLLM_USE_FLASHINFER_SAMPLER=0"),
    ("0.12.0", ["flashinfer/prefill.py plan"], NINJA, "toolchain.nvcc build-failed", "export VLLM_ATTENTION_BACKEND=TRITON_ATTN"),
    ("0.26.0", ["flashinfer/fused_moe/core.py fp4_moe"], NINJA, "toolchain.nvcc build-failed", "--moe-backend marlin"),
    ("0.26.0", ["flashinfer/fused_moe/core.py moe"], NINJA, "toolchain.nvcc build-failed", "--moe-backend triton"),
    ("0.12.0", ["flashinfer/fused_moe/core.py moe"], NINJA, "toolchain.nvcc build-failed", "export VLLM_USE_FLASHINFER_MOE_FP8=0 VLLM_USE_FLASHINFER_MOE_FP4=0"),
    (None, ["vllm/distributed/device_communicators/symm_mem.py __init__"], "RuntimeError: odd", "model.kernels all-reduce-failed", "export VLLM_ALLREDUCE_USE_SYMM_MEM=0"),
    (None, [MODEL], "AttributeError: 'RowParallelLinear' object has no attribute 'weight'", "model.quantization layer-unsupported", PIP + "--upgrade vllm transformers"),
    (None, ["transformers/a.py _set_model_specific_special_tokens"], "AttributeError: 'list' object has no attribute 'keys'", "model.tokenizer tokenizer-too-new", PIP + "--upgrade vllm transformers"),
    ("0.8.2", [MODEL], "AttributeError: 'Llama4Config' object has no attribute 'odd'", "model.architecture attribute-missing", PIP + "vllm==0.8.3"),
    ("0.12.0", [], "AttributeError: OddTokenizer has no attribute odd", "install.versions attribute-missing", PIP + "transformers==4.57.3"),
    (None, [TRAINER], "AttributeError: 'ModelConfig' object has no attribute 'task'", "install.versions vllm-lacks-attribute", PIP + "vllm==0.12.0"),
    ("0.12.0", [TRAINER], "TypeError: Unexpected keyword argument 'guided_decoding'", "install.versions vllm-lacks-keyword", PIP + "vllm==0.11.2"),
    (None, [TRAINER], "TypeError: LLM.generate() got an unexpected keyword argument 'prompt_token_ids'", "install.versions vllm-lacks-keyword", PIP + "vllm==0.10.1.1"),
    ("0.12.0", [MODEL], "AttributeError: 'GPUModelRunner' object has no attribute 'odd'", "runtime.crash vllm-bug", PIP + "vllm==0.36.0"),
    (None, [MODEL], "NameError: name 'odd' is not defined", "runtime.crash vllm-bug", PIP + "--upgrade vllm"),
    (None, [], "RuntimeError: _C::odd() expected at most 3 argument(s) but received 4", "install.versions extension-mismatch", PIP + "--upgrade vllm"),
    ("0.12.0", [], "ValueError: infer_schema(func): Parameter a has unsupported type list[int]", "install.versions torch-mismatch", PIP + "torch==2.9.0 torchvision==0.24.0 torchaudio==2.9.0 triton==3.5.0"),
    (None, [], "ValueError: The two values of rope_type differ.", "model.architecture config-unreadable", PIP + "--upgrade vllm transformers"),
    (None, [], "KeyError: 'layers.0.mlp.experts.w2_weight_scale'", "model.weights tensor-unknown", PIP + "--upgrade vllm"),
    (None, [LOADING], "KeyError: 'layers.0.odd'", "model.weights tensor-unknown", PIP + "--upgrade vllm"),
    (None, [LOADING], "RuntimeError: shape '[2, 3]' is invalid for input of size 7", "model.weights tensor-misshapen", PIP + "--upgrade vllm"),
    (None, ["vllm/config/model.py <module>", "torchao/api.py <module>"], ODD, "install.versions while-importing", PIP + "--upgrade torchao"),
    ("0.12.0", [MODEL, "../../transformers_modules/a/modeling_a.py f"], "KeyError: 'default'", "model.architecture model-code-failed", PIP + "'transformers<5'"),
    ("0.12.0", [], "RuntimeError: PassManager::run failed", "model.kernels kernel-not-compiled", PIP + "vllm==0.36.0"),
    (None, [], "torch._dynamo.exc.Unsupported: odd", "model.kernels compile-failed", "--enforce-eager"),
    (None, ["torch/_inductor/graph.py run"], "AssertionError", "model.kernels compile-failed", "--enforce-eager"),
    (None, [], "RuntimeError: CUDA error: operation not permitted when stream is capturing", "model.kernels capture-failed", "--enforce-eager"),
    (None, [MODEL], "RuntimeError: expected scalar type Half but found BFloat16", "model.dtype dtypes-mixed", PIP + "--upgrade vllm"),
    (None, [PROFILING, MODEL], "RuntimeError: shape '[2, 3]' is invalid for input of size 7", "model.architecture shapes-mismatch", PIP + "--upgrade vllm"),
    (None, ["vllm/transformers_utils/config.py read"], "json.decoder.JSONDecodeError: Expecting value", "model.files file-damaged", None),
    (None, ["vllm/a.py f"], "FileNotFoundError: [Errno 2] No such file or directory: '/a/b.yaml'", "launch.features file-missing", None),
    (None, ["vllm/utils/system_utils.py suppress_stdout"], "io.UnsupportedOperation: fileno", "process.fork output-not-a-file", "export VLLM_LOGGING_LEVEL=DEBUG"),
    (None, [], "RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasGemmEx(a)`", "install.libraries cublas-mixed", "unset LD_LIBRARY_PATH"),
    (None, ["vllm/entrypoints/llm.py generate"], "ValueError: The prompt is longer than the maximum model length of 64.", "model.context prompt-too-long", None),
    (None, [], "ValueError: The default chat template is no longer allowed.", "model.tokenizer template-missing", None),
    (None, [MODEL], "ValueError: Odd layers do not support prefix caching.", "launch.features refused", "--no-enable-prefix-caching"),
    (None, [MODEL], "ValueError: Odd layers require this. Please set mamba_cache_mode='align'.", "launch.features refused", "--mamba-cache-mode align"),
    (None, [MODEL], "ValueError: block_size (96) must be <= max_num_batched_tokens (64).", "launch.features refused", "--max-num-batched-tokens 96"),
    (None, [MODEL], "ValueError: That is odd. Set VLLM_ALLOW_ODD=1 to go on.", "launch.features refused", "export VLLM_ALLOW_ODD=1"),
    (None, [], "AttributeError: 'LLMEngine' object has no attribute 'model_executor'", "install.versions engine-in-other-process", "export VLLM_ENABLE_V1_MULTIPROCESSING=0"),
    ("0.12.0", [PROFILING, "transformers/processing_utils.py f"], ODD, "model.tokenizer processor-failed", PIP + "transformers==4.57.3"),
    (None, [], "ValidationError: 1 validation error for QuantizationArgs\nodd\n  Extra inputs are not permitted", "model.quantization config-too-new", PIP + "--upgrade vllm transformers"),
    (None, [MODEL], "    assert width % self.tp_size == 0\nAssertionError", "model.parallel size-indivisible", None),
    (None, [], "RuntimeError: Invalid thread config: odd", "model.kernels no-kernel", PIP + "--upgrade vllm transformers"),
    (None, ["flashinfer/prefill.py run"], "RuntimeError: Unsupported odd size: 0", "model.attention refused", "--attention-backend TRITON_ATTN"),
    (None, ["vllm/model_executor/warmup/deep_gemm_warmup.py run"], ODD, "runtime.crash vllm-bug", "export VLLM_USE_DEEP_GEMM=0"),
    (None, [], "RuntimeError: DeepGEMM backend is not available", "model.kernels kernel-missing", "export VLLM_USE_DEEP_GEMM=0"),
    (None, ["flashinfer/sampling.py f", "flashinfer/jit/cubin_loader.py get"], "AssertionError", "model.kernels kernel-missing", "export VLLM_USE_FLASHINFER_SAMPLER=0"),
    ("0.26.0", [], "RuntimeError: Check failed at csrc/fused_moe/trtllm_odd.cu:9", "model.kernels kernel-failed", "--moe-backend triton"),
    (None, ["flashinfer/prefill.py run"], "RuntimeError: CUDA error: misaligned address", "model.kernels kernel-crashed", "--attention-backend TRITON_ATTN"),
    (None, [], "RuntimeError: CUDA error: an illegal instruction was encountered", "model.kernels kernel-crashed", PIP + "--upgrade vllm"),
    (None, [], "RuntimeError: CUDA error: device-side assert triggered", "runtime.illegal_access kernel-asserted", "unset VLLM_ALLOW_LONG_MAX_MODEL_LEN"),
    (None, [MODEL, "triton/language/core.py arange"], "ValueError: An odd range must be even", "model.kernels kernel-not-compiled", PIP + "--upgrade vllm"),
    (None, [MODEL], "TypeError: 'function' object is not subscriptable", "install.versions triton-disabled", PIP + "--upgrade vllm"),
    (None, [], "RuntimeError: probability tensor contains either inf or nan", "model.dtype not-a-number", "--dtype bfloat16"),
    (None, ["vllm/distributed/device_communicators/shm_broadcast.py acquire_read"], "TimeoutError", "runtime.hang step-timed-out", "--enforce-eager --disable-custom-all-reduce"),
    (None, [], "FileNotFoundError: [Errno 2] No such file or directory: '/psm_1'", "host.shm segment-gone", "loginctl enable-linger"),
    (None, [], "ConnectionError: Could not find any running Ray instance.", "cluster.network unreachable", "ray start --head"),
    (None, [], "TypeError: Invalid type of HuggingFace config. Expected type: <class 'a.OddConfig'>, but found type: <class 'a.EvenConfig'>", "model.architecture architecture-mismatch", PIP + "--upgrade vllm transformers"),
    (None, [], "TypeError: Invalid type of HuggingFace config. Expected type: <class 'a.OddConfig'>, but found type: <class 'b.OddConfig'>", "model.architecture config-unreadable", PIP + "--upgrade vllm transformers"),
    ("0.12.0", ["vllm/transformers_utils/config.py get_config", "transformers/configuration_utils.py to_dict"], ODD, "model.architecture config-unreadable", PIP + "transformers==4.57.3"),
    (None, ["vllm/model_executor/layers/quantization/fp8.py from_config"], "KeyError: 'odd'", "model.quantization scheme-unsupported", PIP + "--upgrade vllm"),
    (None, [PROFILING, "torch/_dynamo/utils.py run_node"], "torch._dynamo.exc.TorchRuntimeError: odd", "runtime.crash vllm-bug", PIP + "--upgrade vllm"),
    (None, ["my_trainer/a.py update_weights", LOADING], "KeyError: 'layers.0.odd.weight'", "model.weights reload-failed", None),
    (None, ["vllm/entrypoints/openai/tool_parsers/odd.py parse", "json/decoder.py decode"], "json.decoder.JSONDecodeError: Extra data", "model.tokenizer parser-unsuited", PIP + "--upgrade vllm"),
    (None, [], "subprocess.CalledProcessError: Command '['python', '-m', 'vllm.model_executor.models.registry']' died with <Signals.SIGSEGV: 11>.", "install.versions while-importing", PIP + "--upgrade vllm"),
    (None, [], "AttributeError: 'MistralTokenizer' object has no attribute 'odd'", "model.tokenizer tokenizer-unsuited", "--tokenizer-mode hf"),
    (None, [], "TypeError: OddImpl.__init__() got an unexpected keyword argument 'layer_idx'", "model.attention no-backend", None),
    (None, [LOOP, MODEL], "ValueError: Attempted to assign 3 multimodal tokens to 4 placeholders", "model.tokenizer placeholders-differ", PIP + "--upgrade vllm"),
    (None, [], "RuntimeError: Already borrowed", "model.tokenizer tokenizer-shared", PIP + "--upgrade vllm"),
    (None, [], "jinja2.exceptions.TemplateSyntaxError: odd", "model.tokenizer template-broken", None),
    (None, [], "jinja2.exceptions.UndefinedError: odd", "model.tokenizer template-refused", "--chat-template-content-format string"),
    (None, ["vllm/multimodal/video.py load_bytes"], "AssertionError: odd", "launch.requests media-unreadable", PIP + "--upgrade vllm"),
    (None, [], "OSError: [Errno 116] Stale file handle", "host.disk file-system-failed", None),
    (None, [], "FileNotFoundError: [Errno 2] No such file or directory: '/a/<stdin>'", "process.main_guard script-not-a-file", "export VLLM_ENABLE_V1_MULTIPROCESSING=0"),
    (None, ["vllm/v1/worker/gpu_model_runner.py capture_model", MODEL], "RuntimeError: Triton Error [CUDA]: operation not permitted", "model.kernels capture-failed", "--enforce-eager"),
    (None, [], "RuntimeError: CUDA Error: invalid argument at /a/csrc/cumem_allocator.cpp:9", "launch.features feature-failed", "unset PYTORCH_CUDA_ALLOC_CONF"),
    (None, [], "nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND", "launch.features feature-failed", None),
    (None, [], "AssertionError: collective_rpc should not be called on follower node", "launch.arguments not-headless", "--headless"),
    (None, [], "RuntimeError: Buffer overflow when allocating memory for batch_prefill_tmp_v with size 9", "model.attention workspace-too-small", "export VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE=1073741824"),
    (None, [], "AssertionError: N must be divisible by 64", "model.kernels no-kernel", PIP + "--upgrade vllm"),
    (None, [], "RuntimeError: Expected all tensors to be on the same device, but found two", "runtime.crash devices-mixed", PIP + "--upgrade vllm"),
    (None, ["../torch_compile_cache/a/b.py call"], "ValueError: too many values to unpack (expected 9)", "host.disk cache-stale", NO_CACHE),
    (None, [], "ImportError: The odd backend requires transformers>=5.0.0.dev0\n    for this model.", "install.versions refused", PIP + "'transformers>=5.0.0.dev0'"),
    (None, [], "TypeError: Field 'odd' expected float, got str (value: '1e-5')", "model.architecture config-unsuited", PIP + "--upgrade vllm"),
    (None, [], "ValueError: Cannot find any of ['odd'] in the model's quantization config.", "model.quantization config-unsuited", PIP + "--upgrade vllm"),
    (None, ["vllm/compilation/decorators.py __init__", "vllm/model_executor/models/llama.py __init__"], "AssertionError: The heads (4) and the groups (3) differ", "model.architecture refused", PIP + "--upgrade vllm"),
    (None, [], "vllm.exceptions.VLLMValidationError: Token id 9 is odd", "launch.requests request-refused", PIP + "--upgrade vllm"),
    (None, [], "openai.BadRequestError: Error code: 400 - {'error': {'message': 'The schema is odd.', 'code': 400}}", "launch.requests request-refused", PIP + "--upgrade vllm"),
    (None, ["vllm/v1/serial_utils.py run_method"], "NotImplementedError: Method 'odd' is not implemented.", "launch.features worker-lacks-method", None),
]  # fmt: skip
FALLBACK = "WARNING 01-02 03:04:05 [x.py:1] Qwen3ForCausalLM has no vLLM implementation, falling back to Transformers\n"


def logged(*messages, prefix=""):
    return "".join(f"{prefix}INFO 01-02 03:04:05 [x.py:1] {message}\n" for message in messages)


def log_of(release, frames, error):
    return (logged(f"vLLM API server version {release}") if release else "") + traceback(frames, error)


def first_command(result):
    return next((fix.command for fix in result.fixes if fix.command and "--rehearse" not in fix.command), None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[3])
def test_an_error_is_named_by_its_kind(case):
    report = doctor.explain(log_of(*case[:3]))
    (result,) = report.results
    assert (report.conclusion[0], f"{result.id} {result.code}", first_command(result)) == ("CAUSE", *case[3:])


def test_every_kind_has_a_case():
    assert {kind.code for kind in kinds()} - {case[3].split()[1] for case in CASES} == {
        "between-packages",
        "native-crash",
        "fallback-failed",
        "fault-unproved",
    }


def test_a_release_that_is_older_than_the_model_falls_back():
    log = log_of("0.8.2", ["vllm/model_executor/models/transformers.py __init__"], ODD)
    (result,) = doctor.explain(FALLBACK + log).results
    assert (result.code, first_command(result)) == ("fallback-failed", PIP + "vllm==0.8.4")
    assert doctor.explain(log).conclusion[0] == "LIKELY CAUSE"


@pytest.mark.parametrize(
    ("frames", "error"),
    [
        ([LOADING], ODD),
        (
            [TRAINER, "vllm/v1/engine/input_processor.py check"],
            "TypeError: '>' not supported between instances of 'str' and 'int'",
        ),
        (["my_trainer/a.py step", "vllm/entrypoints/llm.py add"], ODD),
        ([PROFILING, "torch/xpu/memory.py query"], "RuntimeError: odd"),
        ([MODEL], "RuntimeError: CUDA error: operation not supported"),
        ([MODEL], "RuntimeError: CUDA error: unspecified launch failure"),
        ([MODEL], "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"),
        ([], "TypeError: MLAModules.__init__() missing 1 required positional argument: 'odd'"),
        (["vllm/config/model.py check"], "AttributeError: OddTokenizer has no attribute lower"),
        ([], "AttributeError: 'TrainerConfig' object has no attribute 'odd'"),
        ([], "AttributeError: 'GPUModelRunner' object has no attribute 'odd'"),
        (["../job.py main"], "TypeError: mine() got an unexpected keyword argument 'odd'"),
        (["../job.py main"], "NameError: name 'odd' is not defined"),
        ([TRAINER], "ValueError: The server failed to start in time"),
        ([], "torch._dynamo.exc.TorchRuntimeError: odd"),
    ],
)
def test_an_error_that_does_not_state_its_cause_is_given_none(frames, error):
    log = traceback(frames, error).replace("/env/site-packages/../", "/home/")
    assert doctor.explain(log).conclusion[0] != "CAUSE"


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ('form = config.quantization_config["odd"]', "KeyError: 'odd'", "needs the setting odd"),
        ("size = config.odd * heads", "TypeError: unsupported operand type(s) for *: 'NoneType' and 'int'", "odd, which is null"),
        ("for each in config.text_config.odd:", "TypeError: 'NoneType' object is not iterable", "odd, which is null"),
        ('assert config.hidden_act == "silu"', "AssertionError", 'code: assert config.hidden_act == "silu"'),
        ('form = table["odd"]', "KeyError: 'odd'", "does not show the exact cause"),
        ("make(config.odd, parts[0])", "TypeError: 'NoneType' object is not subscriptable", "does not show the exact cause"),
    ],
)  # fmt: skip
def test_the_failed_statement_names_a_setting_of_the_config(statement, error, words):
    log = traceback(["vllm/model_executor/models/llama.py __init__"], error).replace("go()", statement)
    (result,) = doctor.explain(log).results
    assert result.id == "model.architecture" and words in result.summary


def test_an_error_that_a_server_went_on_after_is_named_as_a_warning():
    error = traceback(["vllm/renderers/hf.py render"], "jinja2.exceptions.UndefinedError: odd")
    started, working = "INFO:     Application startup complete.\n", logged("Avg generation throughput: 1.0")
    report = doctor.explain(started + error + working)
    assert [(each.status, each.code) for each in report.results] == [("warn", "template-refused")] and report.ok
    assert doctor.explain(error + started + working).results == ()


def test_only_a_package_is_installed_for_what_an_error_requires():
    error = "ValueError: The odd kernel requires CUDA>=12.8 here."
    (result,) = doctor.explain(traceback(["vllm/a.py f"], error)).results
    assert result.code == "refused" and "CUDA>=" not in str(result.fixes)


def test_a_refusal_is_not_about_the_settings_that_pydantic_lists():
    said = "Value error, Unsupported odd: a. [type=value_error, input_value=ArgsKwargs((), {'shutdown_timeout': 0})]"
    assert "--shutdown" not in str(doctor.explain(f"ValidationError: 1 validation error for VllmConfig\n  {said}\n"))


def test_a_checkout_goes_by_the_name_of_its_package():
    log = traceback(["vllm_odd/a.py f"], "AttributeError: 'ModelConfig' object has no attribute 'odd'")
    (result,) = doctor.explain(log.replace("site-packages", "vllm-odd")).results
    assert result.summary.startswith("vllm_odd uses") and "the vLLM release that it is made for" in result.fixes[0].text


def test_a_refusal_that_later_releases_lack_says_so():
    log = log_of("0.9.0", [], "AssertionError: Speculative decoding is not implemented for odd")
    assert any(fix.text.startswith("No release after 0.9.2") for fix in doctor.explain(log).results[0].fixes)


def test_a_refused_request_is_a_warning_and_a_dead_engine_a_failure():
    serving, error = "INFO:     Application startup complete.\n", "ValueError: Odd inputs are not supported here."
    request = doctor.explain(serving + traceback(["vllm/a.py f"], error))
    assert [each.status for each in request.results] == ["warn"] and "failed one request" in request.conclusion[1]
    dead = "ERROR EngineCore encountered a fatal error.\n" + traceback(["vllm/a.py f"], error)
    assert doctor.explain(serving + dead + logged("Avg generation throughput: 1.0")).blocking == ("launch.features",)


def test_a_kind_alone_never_fails_a_run_of_our_own():
    assert cause_of_run(traceback([MODEL], "NameError: name 'odd' is not defined"), Snapshot({})) is None


CAUGHT = traceback(["odd/a.py <module>"], "ModuleNotFoundError: No module named 'odd'")
ENGINE, BEGUN, LOADED = "Initializing a V1 LLM engine (v0.12.0)", "Starting to load model m", "Model loading took 1.00"
FATAL = traceback([MODEL], "NameError: name 'odd' is not defined")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (CAUGHT + logged(ENGINE) + FATAL, "runtime.crash"),
        (logged(ENGINE) + CAUGHT + logged(BEGUN) + FATAL, "runtime.crash"),
        (logged(ENGINE) + "host:1:1 [0] NCCL WARN Call to bind failed: Address already in use\n" + FATAL, "runtime.crash"),
        # The same start again, another worker, and a log that does not reach the outcome.
        (logged(ENGINE) + CAUGHT + logged(ENGINE) + FATAL, "install.versions"),
        (traceback([], "ModuleNotFoundError: No module named 'a'", "(A pid=1) ") + logged(LOADED, prefix="(B pid=2) ") + FATAL, "install.versions"),
        (CAUGHT + logged(ENGINE), "install.versions"),
    ],
)  # fmt: skip
def test_an_error_that_the_start_went_on_after_is_not_the_cause(log, cause):
    assert doctor.explain(log).blocking[0] == cause


def test_the_tables_are_read_from_source():
    source = b"""
class A:
    field: int
    def __init__(self, given): self.kept = given
    def check(self, strict):
        if self.lora_config and envs.VLLM_ODD:
            raise ValueError("These two do not go with each other.")
"""
    assert members_in(source) >= {("A", "field"), ("A", "given"), ("A", "kept"), ("A", "check"), ("A.check", "strict")}
    assert [*raised_under(ast.parse(source), "/a.py")] == [
        ("/a.py in check", "thesetwodonotgowitheachother", ("enable_lora", "VLLM_ODD"))
    ]
