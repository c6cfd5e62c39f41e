"""A message for each signature, and the nearest line that is no fault."""
# ruff: noqa: E501

import re

import pytest

from vllm_doctor import doctor
from vllm_doctor.formats.phrases import Phrase, squeeze
from vllm_doctor.judge.registry import Registry
from vllm_doctor.logs.signatures import tables

from ..support import provision

OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB. GPU 0 has a total capacity of 79.10 GiB "
    "of which 20.00 MiB is free. Of the allocated memory {} GiB is allocated by PyTorch"
)
FREE = "ValueError: Free memory on device (40.5/80.0 GiB) on startup is less than desired GPU memory utilization (0.9"
HEADS = "ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8)."

# The check, its code, the message, and the first command among the fixes where the log decides it.
MESSAGES = [
    ("host.memory memory-too-small", "ValueError: Available memory on node 0 (9.0/18.0 GiB) on startup is less than desired CPU memory utilization (0.92, 16.56 GiB).", "--gpu-memory-utilization 0.47"),
    ("host.memory killed", "c++: fatal error: Killed signal terminated program cc1plus"),
    ("host.disk folder-unwritable", "ImportError: /a/.triton/cache/b/c.so: failed to map segment from shared object"),
    ("install.build torch-wrong-device", "ImportError: libtorch_cuda.so: cannot open shared object file: No such file or directory"),
    ("toolchain.compiler build-failed", '/a/b.cuh(9): error: namespace "std" has no member "odd_v"'),
    ("toolchain.compiler build-failed", "OSError: /a/.cache/torch_extensions/b/odd.so: cannot open shared object file: No such file or directory"),
    ("install.versions triton-disabled", "AttributeError: module 'triton.language' has no attribute 'int8'\nTriton is not installed. Using dummy decorators."),
    ("install.versions python-too-old", "TypeError: type 'array.array' is not subscriptable\nin /env/lib/python3.11/odd.py"),
    ("install.versions torchvision-mismatch", "RuntimeError: Could not load libtorchcodec."),
    ("cluster.network transport-failed", "h:1:1 [0] transport/nvls.cc:9 NCCL WARN Cuda failure 1 'invalid argument'", "export NCCL_NVLS_ENABLE=0"),
    ("cluster.network transport-failed", "h:1:1 [0] transport/p2p.cc:9 NCCL WARN Cuda failure 1 'invalid argument'", "export NCCL_P2P_DISABLE=1"),
    ("model.kernels kernel-not-compiled", "/a/prefix_prefill.py:9:0: error: Failures have been detected while processing an MLIR pass pipeline", "--no-enable-chunked-prefill --no-enable-prefix-caching"),
    ("model.kernels kernel-not-compiled", "LLVM ERROR: Failed to compute an odd layout.\nGPU 0: Tesla V100", "python -m pip install vllm==0.8.5.post1"),
    ("gpu.count too-few-gpus", "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000"),
    ("host.memory memory-too-small", "MemoryError: std::bad_alloc"),
    ("host.memory killed", "(1) The process is killed by SIGKILL by OOM killer due to high memory usage."),
    ("toolchain.nvcc toolkit-too-old", "RuntimeError: FlashInfer requires GPUs with sm75 or higher"),
    ("toolchain.nvcc toolkit-too-old", "nvcc fatal : Unsupported gpu architecture 'compute_120'"),
    ("process.fork no-child-process", "AssertionError: daemonic processes are not allowed to have children"),
    ("model.kernels all-reduce-failed", "Failed: Cuda error /a/custom_all_reduce.cuh:9 'invalid argument'", "--disable-custom-all-reduce"),
    ("model.fit out-of-memory", 'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "c10/cuda/CUDACachingAllocator.cpp":9'),
    ("gpu.memory memory-taken", "OutOfMemoryError: CUDA out of memory. Tried to allocate 1 GiB. GPU 0 has a total capacity of 40.00 GiB of which 9.00 MiB is free. Including non-PyTorch memory, this process has 28.00 GiB memory in use. Of the allocated memory 27.00 GiB is allocated by PyTorch"),
    ("driver.available not-in-container", 'could not select device driver "nvidia" with capabilities: [[gpu]]'),
    ("driver.available version-mismatch", "Failed to initialize NVML: Driver/library version mismatch"),
    ("driver.available stub-library", "cudaGetDeviceCount(). Error 34: CUDA driver is a stub library"),
    ("driver.available library-broken", "ImportError: /usr/lib/libcuda.so.1: file too short"),
    ("driver.available no-driver", "ImportError: libcuda.so.1: cannot open shared object file: No such file"),
    ("driver.available no-platform", "RuntimeError: Failed to infer device type, please set the environment"),
    ("driver.available no-platform", "INFO 01-02 03:04:05 No platform detected, vLLM is running on UnspecifiedPlatform"),
    ("driver.init fabric-not-ready", "Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized"),
    ("driver.init libcuda-mismatch", "Error 803: system has unsupported display driver / cuda driver combination"),
    ("driver.init compat-unsupported", "Error 804: forward compatibility was attempted on non supported HW"),
    ("driver.init mps-unreachable", "Unexpected error from cudaGetDeviceCount(). Error 805: MPS client failed to connect"),
    ("driver.init mps-unreachable", "CUDA error: MPS server is not ready to accept new MPS client requests"),
    ("driver.init mps-unreachable", "CUDA error: the hardware resources required to create MPS client have been exhausted"),
    ("driver.init init-failed", "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu."),
    ("driver.runtime driver-too-old", "RuntimeError: The NVIDIA driver on your system is too old (found version 12040)"),
    ("driver.ptx ptx-too-new", "CUDA error: the provided PTX was compiled with an unsupported toolchain."),
    ("gpu.arch no-kernels", "RuntimeError: CUDA error: no kernel image is available for execution on the device"),
    ("gpu.arch no-kernels", "NVIDIA B200 with CUDA capability sm_100 is not compatible with the current PyTorch installation"),
    ("gpu.visible unreadable-by-vllm", "ValueError: invalid literal for int() with base 10: 'GPU-12ab'"),
    ("gpu.visible all-hidden", "RuntimeError: No CUDA GPUs are available"),
    ("gpu.count too-few-gpus", "World size (4) is larger than the number of available GPUs (2)", "--tensor-parallel-size 2"),
    ("gpu.count too-few-gpus", "INFO 01-02 03:04:05 Waiting for creating a placement group of specs for 630 seconds"),
    ("gpu.memory memory-taken", FREE, "nvidia-smi"),
    ("gpu.memory memory-taken", "AssertionError: Error in memory profiling. Initial free memory 20 GiB"),
    ("gpu.memory memory-taken", OOM.format("9.50")),
    ("gpu.health ecc-errors", "RuntimeError: CUDA error: uncorrectable ECC error encountered"),
    ("gpu.health gpu-in-exclusive-use", "CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    ("gpu.health gpu-lost", "pynvml.NVMLError_GpuIsLost: GPU is lost"),
    ("install.build extensions-missing", "ModuleNotFoundError: No module named 'vllm._C_stable_libtorch'"),
    ("install.build extensions-missing", "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'"),
    ("install.build torch-wrong-device", "AssertionError: Torch not compiled with CUDA enabled"),
    ("install.build vllm-missing", "ImportError: cannot import name 'LLM' from 'vllm' (unknown location)"),
    ("install.libraries cuda-major-mismatch", "ImportError: libcudart.so.13: cannot open shared object file"),
    ("install.libraries library-shadowed", "ImportError: libtorch_cuda.so: undefined symbol: ncclCommShrink"),
    ("install.libraries library-shadowed", "ImportError: /lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found"),
    ("install.libraries library-missing", "ImportError: libcudnn.so.9: cannot open shared object file"),
    ("install.abi system-too-old", "ImportError: /lib64/libc.so.6: version `GLIBC_2.35' not found"),
    ("install.abi undefined-symbol", "flash_attn_2_cuda.cpython-311.so: undefined symbol: _ZN3c105", "pip uninstall flash-attn"),
    ("install.abi undefined-symbol", "ImportError: /env/vllm/_C.abi3.so: undefined symbol: _ZN3c104cuda"),
    ("install.abi package-extension", "ImportError: /env/site-packages/lmcache/c_ops.abi3.so: undefined symbol: _ZN3c104cuda"),
    ("install.abi undefined-symbol", "ImportError: /env/site-packages/vllm/_C.abi3.so: undefined symbol: _ZN3c104cuda"),
    ("install.versions transformers-too-new", "AttributeError: GPT2Tokenizer has no attribute all_special_tokens_extended"),
    ("install.versions aimv2-registered-twice", "ValueError: 'aimv2' is already used by a Transformers config"),
    ("install.versions numpy-too-new", "ImportError: Numba needs NumPy 2.2 or less", "python -m pip install 'numpy==2.2.*'"),
    ("install.versions numpy-too-new", "ImportError: numpy.core.multiarray failed to import", "python -m pip install 'numpy<2'"),
    (
        "install.versions flashinfer-mismatch",
        "RuntimeError: flashinfer-cubin version (0.5.2) does not match flashinfer version (0.5.3).",
        "python -m pip install flashinfer-cubin==0.5.3",
    ),
    ("install.versions torchvision-mismatch", "RuntimeError: operator torchvision::nms does not exist"),
    ("install.versions requirement-unmet", "ImportError: tokenizers>=1 is required for a normal functioning of this module"),
    ("install.versions requirement-unmet", "ImportError: cannot import name 'Gemma9Config' from 'transformers'"),
    ("toolchain.cuda_home toolkit-not-found", "ValueError: CUDA_LIB_PATH is not set."),
    ("toolchain.cuda_home nvcc-missing", "FileNotFoundError: [Errno 2] No such file or directory: '/opt/cuda/bin/nvcc'"),
    ("toolchain.nvcc toolkit-too-old", "nvcc fatal   : Unsupported gpu architecture 'compute_120a'"),
    ("toolchain.nvcc toolkit-too-old", "Failed to get device capability: SM 12.1+ requires CUDA >= 12.9."),
    ("toolchain.nvcc parts-disagree", "ptxas x.ptx, line 9; fatal : Unsupported .version 9.2; current version is '9.0'"),
    ("toolchain.nvcc curand-missing", "sampling.cuh:20:10: fatal error: curand.h: No such file or directory"),
    ("toolchain.nvcc ptxas-too-old", "ptxas fatal   : Value 'sm_103a' is not defined for option 'gpu-name'"),
    ("toolchain.compiler python-headers-missing", "cuda_utils.c:6:10: fatal error: Python.h: No such file or directory"),
    ("toolchain.compiler libcuda-unlinkable", "/usr/bin/ld: cannot find -lcuda"),
    ("toolchain.compiler ninja-missing", "FileNotFoundError: [Errno 2] No such file or directory: 'ninja'"),
    ("toolchain.compiler compiler-missing", "RuntimeError: Failed to find C compiler. Please specify via CC"),
    ("toolchain.compiler build-failed", "subprocess.CalledProcessError: Command '['gcc', '/tmp/x/cuda_utils.c', '-O3']'"),
    ("cpu.vector instructions-missing", "Illegal instruction (core dumped)"),
    ("cpu.inductor vecmask", "error: no matching function for call to 'at::vec::VecMask<long, 4>::VecMask(int&)'"),
    ("cpu.inductor compile-failed", "torch._inductor.exc.CppCompileError: C++ compile error", "--enforce-eager"),
    ("process.fork cuda-before-fork", "RuntimeError: Cannot re-initialize CUDA in forked subprocess."),
    ("process.main_guard unguarded-engine", "An attempt has been made to start a new process before the"),
    ("install.libraries library-shadowed", "ImportError: /env/a.so: undefined symbol: cuOddCall", "unset LD_LIBRARY_PATH"),
    ("install.abi undefined-symbol", "ImportError: /env/a.so: undefined symbol: PyOdd_New"),
    ("model.files access-refused", "HTTPError: 401 Client Error: Unauthorized"),
    ("model.files gated", "OSError: You are trying to access a gated repo."),
    ("model.files model-missing", "HFValidationError: Repo id must be in the form 'repo_name' or 'namespace/repo_name'"),
    ("model.files not-cached", "OSError: We couldn't connect to 'https://hub.example' to load the files"),
    ("model.files config-missing", "OSError: /m does not appear to have a file named config.json."),
    ("model.files weights-damaged", "SafetensorError: Error while deserializing header: HeaderTooLarge"),
    ("model.architecture unknown-model-type", "has model type `x` but Transformers does not recognize this architecture"),
    ("model.architecture unsupported-architecture", "ValueError: Model architectures ['NewLM'] are not supported for now."),
    ("model.architecture needs-remote-code", "Please pass the argument `trust_remote_code=True`", "--trust-remote-code"),
    (
        "model.context length-too-long",
        "max_model_len (9000) is greater than the derived max_model_len (max_position_embeddings=8192 or",
        "--max-model-len 8192",
    ),
    ("model.context batch-too-small", "max_num_batched_tokens (512) is smaller than max_model_len (4096)."),
    ("model.dtype bfloat16-unsupported", "Bfloat16 is only supported on GPUs with compute capability", "--dtype float16"),
    ("model.dtype float16-refused", "The model type 'gemma3' does not support float16. Reason: Numerical instability"),
    ("model.dtype cache-dtype-unsupported", 'ValueError("type fp8e4nv not supported in this architecture.'),
    ("model.quantization gpu-too-old", "def fused_moe_kernel( ValueError: type fp8e4nv not supported in this architecture"),
    ("host.disk folder-unwritable", "There was a problem when trying to write in your cache folder (/.cache)."),
    ("model.quantization gpu-too-old", "fp8 is not supported for the current GPU. Minimum capability: 80."),
    (
        "model.quantization dtype-mismatch",
        "torch.bfloat16 is not supported for quantization method gptq. Supported dtypes: [torch.float16]",
        "--dtype float16",
    ),
    ("model.quantization method-mismatch", "ValueError: Cannot find the config file for awq"),
    ("model.quantization unknown-method", "ValueError: Unknown quantization method: exl2."),
    ("model.quantization unknown-method", "ValueError: Unknown quantization method: gguf."),
    ("model.architecture unsupported-architecture", "RuntimeError: Unknown gguf model_type: odd"),
    ("model.files weights-damaged", "RuntimeError: Cannot find any model weights with `m`"),
    ("gpu.memory allocation-refused", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 MiB. GPU 0 has a total capacity of 24.00 GiB of which 23.00 GiB is free."),
    ("gpu.memory memory-taken", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of 24.00 GiB of which 0.10 GiB is free; this process has 9.00 GiB memory in use."),
    ("model.quantization unknown-method", "ValueError: Unknown quantization method: bitsandbytes."),
    ("model.parallel heads-indivisible", HEADS, "--tensor-parallel-size 4"),
    ("model.parallel groups-split", "Weight input_size_per_partition = 96 is not divisible by min_thread_k = 128."),
    ("model.parallel size-indivisible", "AssertionError: 151936 is not divisible by 6"),
    ("model.parallel no-pipeline", "NotImplementedError: Pipeline parallelism is not supported for this model."),
    ("model.parallel no-experts", "ValueError: Number of experts in the model must be greater than 0 when expert"),
    (
        "model.fit cache-too-small",
        "which is larger than the available KV cache memory (3 GiB). The estimated maximum model length is 24576.",
        "--max-model-len 24576",
    ),
    ("model.fit weights-too-large", "ValueError: No available memory for the cache blocks."),
    ("model.fit weights-too-large", "INFO 01-02 03:04:05 [gpu_worker.py:1] Available KV cache memory: -2.5 GiB"),
    ("model.fit out-of-memory", OOM.format("78.00")),
    ("host.shm shm-too-small", "RuntimeError: Insufficient space in /dev/shm for a queue: 160 MiB required"),
    ("host.shm bus-error", "Bus error (core dumped)"),
    ("host.memory memory-too-small", "OSError: [Errno 12] Cannot allocate memory"),
    ("gpu.health xid", "[81.2] NVRM: Xid (PCI:0000:3b:00): 119, pid=7, Timeout waiting for RPC from GSP"),
    ("gpu.health xid", "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"),
    ("runtime.illegal_access illegal-access", "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, Ch 00000008, MMU Fault"),
    ("host.memory memory-too-small", "Memory cgroup out of memory: Killed process 7 (VLLM::Worker) total-vm:9kB"),
    ("model.draft mtp-head-missing", "ValueError: Following weights were not initialized from checkpoint: {'model.layers.9.eh_proj.weight'}"),
    ("model.files model-missing", "huggingface_hub.errors.RevisionNotFoundError: 404 Client Error."),
    ("toolchain.compiler ninja-missing", "/bin/sh: 1: ninja: not found"),
    ("install.versions python-too-old", "TypeError: 'type' object is not subscriptable, in /usr/lib/python3.8/site-packages"),
    ("install.build vllm-missing", "ImportError: cannot import name 'LLM' from partially initialized module 'vllm' (most likely due to a circular import)"),
    ("host.memory killed", "start.sh: line 3:  71 Killed     vllm serve m"),
    ("host.memory swap-space-too-large", "ValueError: Too large swap space. 32 GiB out of", "--swap-space 0"),
    ("host.disk disk-full", "OSError: [Errno 28] No space left on device"),
    ("host.disk folder-unwritable", "OSError: [Errno 30] Read-only file system: '/root/.cache'"),
    ("host.port port-taken", "OSError: [Errno 98] Address already in use"),
    ("host.port address-unusable", "OSError: [Errno 99] Cannot assign requested address"),
    ("host.user user-without-name", "KeyError: 'getpwuid(): uid not found: 1000680000'"),
    ("host.platform needs-pinned-memory", "RuntimeError: UVA is not available"),
    ("host.limits too-few-files", "zmq.error.ZMQError: Too many open files"),
    ("host.limits too-few-tasks", "RuntimeError: can't start new thread"),
    ("host.limits memlock-too-low", "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "ulimit -l"),
    ("launch.arguments unknown-flag", "TypeError: EngineArgs.__init__() got an unexpected keyword argument 'device'"),
    ("launch.arguments bad-value", "vllm serve: error: argument --dtype: invalid choice: 'int3'"),
    ("launch.environment bad-variable", "ValueError: VLLM_PORT 'tcp://10.1.1.1:80' appears to be a URI.", "unset VLLM_PORT"),
    ("launch.environment bad-variable", "ValueError: Invalid value 'x' for VLLM_MM_HASHER.", "unset VLLM_MM_HASHER"),
    ("launch.environment bad-variable", 'zmq.error.ZMQError: ipc path "/a/b" is longer than 107 characters', "export VLLM_RPC_BASE_PATH=/tmp"),
    ("launch.environment bad-variable", "RuntimeError: Could not load logging config. File does not exist: /a"),
    ("launch.features package-missing", "RuntimeError: NIXL is not available"),
    ("launch.features file-missing", "ValueError: The supplied chat template string (a/b) appears path-like, but doesn't exist!"),
    ("launch.features feature-unsupported", "AssertionError: Microbatching currently only supports the deepep_low_latency"),
    ("install.versions transformers-too-new", "AmbiguousGlobalPerLayerAttributeError: 'head_dim' is a per-layer attribute and may vary across layers. Warning: only do this if", "python -m pip install 'transformers<5.15'"),
    ("model.weights tensor-unknown", "ValueError: There is no module or parameter named '_orig_mod' in LlamaForCausalLM"),
    ("model.weights tensor-missing", "ValueError: Following weights were not initialized from checkpoint: {'model.norm.weight'}"),
    ("model.weights tensor-misshapen", "AssertionError: Attempted to load weight (torch.Size([8])) into parameter (torch.Size([4]))"),
    ("model.tokenizer parser-unsuited", "RuntimeError: Qwen3ReasoningParser reasoning parser could not locate think start/end tokens"),
    ("model.adapters rank-too-high", "ValueError: LoRA rank 64 is greater than max_lora_rank 16.", "--max-lora-rank 64"),
    ("model.adapters adapter-missing", "ValueError: Loading lora a failed: No adapter found for /a"),
    ("model.adapters adapter-unsuited", "ValueError: vLLM does not yet support DoRA."),
    ("model.adapters lora-unavailable", "ValueError: BloomForCausalLM does not support LoRA yet."),
    ("model.draft draft-unsuited", "NotImplementedError: Unsupported speculative method: 'mtp'"),
    ("model.attention backend-refuses", "ValueError: Selected backend AttentionBackendEnum.FLASHMLA is not valid for this configuration. Reason: []"),
    ("model.attention no-backend", "ValueError: No valid attention backend found for cuda with head_size=20", "--kv-cache-dtype auto"),
    ("model.kernels no-kernel", "RuntimeError: Sparse Attention Indexer CUDA op requires DeepGEMM to be installed."),
    ("cluster.consistency versions-differ", "RuntimeError: Version mismatch: The cluster was started with:"),
    ("cluster.network address-shared", "RuntimeError: Every node should have a unique IP address."),
    ("cluster.network interface-missing", "RuntimeError: ifa != nullptr. Unable to find address for: eth7"),
    ("cluster.network address-foreign", "zmq.error.ZMQError: Cannot assign requested address (addr='tcp://10.1.1.1:1')"),
    ("cluster.network unreachable", "RuntimeError: Gloo connectFullMesh failed with no error"),
    ("model.fit too-many-sequences", "ValueError: max_num_seqs (1024) exceeds available Mamba cache blocks (310).", "--max-num-seqs 310"),
    ("model.fit too-many-sequences", "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests.", "--max-num-seqs 512"),
    ("model.context batch-too-small", "ValueError: Chunked MM input disabled but max_tokens_per_mm_item (2496) is larger than", "--max-num-batched-tokens 2496"),
    ("model.adapters rank-too-high", "ValueError: LoRA rank 48 is greater than max_lora_rank 16.", "--max-lora-rank 64"),
    ("model.adapters rank-too-high", "ValueError: LoRA rank 1024 is greater than max_lora_rank 16.", None),
    ("model.architecture wrong-runner", "ValueError: This model does not support `--runner generate`."),
    ("model.tokenizer tokenizer-unloadable", "ValueError: Couldn't instantiate the backend tokenizer from one of:"),
    ("model.tokenizer tokenizer-too-new", "ValueError: Tokenizer class TokenizersBackend does not exist or is not currently imported."),
    ("model.tokenizer processor-unloadable", "OSError: Can't load image processor for '/m'."),
    ("model.tokenizer vocabulary-unreachable", "openai_harmony.HarmonyError: error downloading or loading vocab file"),
    ("model.attention backend-refuses", "ValueError: Head size 20 is not supported by FlashAttention.", "--attention-backend TRITON_ATTN"),
    ("model.kernels no-kernel", "RuntimeError: Assertion error (csrc/apis/gemm.hpp:9): Unsupported architecture", "export VLLM_USE_DEEP_GEMM=0"),
    ("model.kernels shared-memory-too-small", "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376."),
    ("model.quantization scheme-unsupported", "NotImplementedError: No compressed-tensors compatible scheme was found."),
    ("launch.features package-missing", "/bin/sh: 1: ray: not found", "python -m pip install 'ray[cgraph]'"),
    ("launch.features package-missing", "bash: line 1: ray: command not found"),
    ("launch.arguments bad-value", "ValueError: Unknown attention backend: 'FLASH'. Valid options are: FLASH_ATTN"),
    ("launch.arguments batch-too-small", "max_num_batched_tokens (16) must be greater than or equal to max_num_seqs (64).", "--max-num-batched-tokens 64"),
    ("launch.environment bad-variable", "ValueError: KV connector NixlConnector is incompatible with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "unset PYTORCH_CUDA_ALLOC_CONF"),
    ("model.quantization unknown-method", "ValueError: The quantization method x is deprecated and will be removed. To bypass, set `--allow-deprecated-quantization`."),
    ("model.architecture unsupported-architecture", "ValueError: `limit_mm_per_prompt` is only supported for multimodal models."),
    ("install.abi undefined-symbol", "ImportError: DLL load failed while importing _C: The specified procedure could not be found."),
    ("install.build vllm-missing", "ImportError: cannot import name 'EngineArgs' from 'vllm' (unknown location)"),
    ("model.tokenizer needs-remote-code", "RuntimeError: Failed to load the processor. If the processor is a custom one, consider setting `trust_remote_code=True`", "--trust-remote-code"),
    ("model.architecture unsupported-architecture", "ValueError: There is no module or parameter named 'a' in TransformersForCausalLM"),
    ("model.files remote-code-unloadable", "ModuleNotFoundError: No module named 'transformers_modules.Model-4'"),
    ("install.build vllm-missing", "FileNotFoundError: [Errno 2] No such file or directory: 'vllm'"),
    ("install.build vllm-missing", 'unable to start container process: exec: "vllm": executable file not found in $PATH'),
    ("install.build vllm-missing", "/bin/sh: 1: vllm: not found"),
    ("driver.init init-failed", "RuntimeError: CUDA unknown error"),
    ("toolchain.compiler compiler-missing", "collect2: fatal error: cannot find 'ld'"),
    ("toolchain.compiler compiler-missing", "gcc: fatal error: cannot execute 'as': execvp: No such file or directory"),
    ("model.architecture unknown-model-type", "ValueError: The checkpoint has a model type of `x`, which Transformers does not recognize."),
    ("runtime.hang timed-out", "TimeoutError: Timed out waiting for engine core processes to start."),
    ("runtime.illegal_access illegal-access", "RuntimeError: CUDA error: an illegal memory access was encountered"),
]  # fmt: skip

HARMLESS = [
    "n:1:1 [0] NCCL INFO NET/Plugin: Plugin load returned 2 : libnccl-net.so: cannot open shared object file",
    "DEBUG 01-02 03:04:05 [x.py:1] ROCm platform is not available because: No module named 'amdsmi'",
    "WARNING 01-02 03:04:05 [x.py:1] Found ulimit of 1024. This can cause fd limit errors like "
    "`OSError: [Errno 24] Too many open files`.",
    "WARNING 01-02 03:04:05 [x.py:1] ImportError: libcudart.so.13: cannot open shared object file",
    "WARNING 01-02 03:04:05 [x.py:1] ModuleNotFoundError: No module named 'deep_ep'",
    "ERROR 01-02 03:04:05 [x.py:1] Error retrieving safetensors: Repo id must be in the form 'repo_name', retrying",
    "INFO 01-02 03:04:05 [x.py:1] Available KV cache memory: 2.5 GiB",
    "INFO 01-02 03:04:05 [x.py:1] # GPU blocks: 10, # CPU blocks: 0",
    "WARNING 01-02 03:04:05 [x.py:1] Possibly too large swap space. 4 GiB out of the 7 GiB",
    "[W102 socket.cpp:1] [c10d] The client socket has failed to connect to [h]:1 (system error: 10049).",
    "INFO 01-02 03:04:05 Received request: prompt: 'Why was the process Killed? CUDA out of memory'",
    "Returning existing local_dir `/m` as remote repo cannot be accessed in `snapshot_download` (host='huggingface.co', port=443): Max retries exceeded",
    "NVRM: Xid (PCI:0000:3b:00): 45, pid=7, Ch 00000010",
    "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error",
    "bash: xray: command not found",
    "FileNotFoundError: [Errno 2] No such file or directory: 'vllm.log'",
    "WARNING 01-02 03:04:05 [x.py:1] The vLLM package was not found, so its version could not be inspected.",
    "non-default args: {'allow_deprecated_quantization': True, 'served_model_name': ['CUDA out of memory']}",
    "The witness was Killed in the story.",
    '"OOMKilled": false,',
    "ValueError: This model's maximum context length is 2048 tokens.",
    "ValueError: Model architectures ['LlamaForCausalLM'] failed to be inspected.",
]


@pytest.mark.parametrize("case", MESSAGES, ids=lambda case: case[0])
def test_a_message_names_its_fault(case):
    expected, message, *command = case
    (result,) = doctor.explain(message).results
    assert (f"{result.id} {result.code}", result.status, result.lines) == (expected, "fail", (1,))
    assert result.fixes and not re.search(r"\{\w+\}", str(result.to_dict()))
    assert command in ([], [next((fix.command for fix in result.fixes if fix.command), None)])


@pytest.mark.parametrize("line", HARMLESS)
def test_a_frightening_line_is_no_cause(line):
    assert doctor.explain(line).exit_status == 0


def test_every_signature_has_a_message_here():
    letters = [squeeze(message) for _, message, *_ in MESSAGES]
    for signature in tables().signatures:
        assert any(any(Phrase(words).spans(text)) for words in signature.says for text in letters), signature.says


def test_signatures_cover_the_checks():
    assert set(Registry().checks) ^ {each.check for each in tables().signatures} == {
        "runtime.deep",
        "runtime.hang",
        "cluster.nodes",
        "runtime.regression",
        "launch.rehearsal",
        "launch.requests",
    }


def test_only_what_is_free_is_reserved():
    assert doctor.explain(FREE)["gpu.memory"].fixes[1].command == "--gpu-memory-utilization 0.5"


@pytest.mark.wheels
def test_signatures_are_in_the_source_that_they_name():
    sites = [provision.vllm_site(version) for version in ("0.8.5.post1", "0.12.0", "0.35.0")]
    cited = [each for each in tables().signatures if re.fullmatch(r"[\w/]+/[\w.]+", each.source)]
    missing = []
    for signature in cited:
        places = [site / name for site in sites for name in (signature.source, f"{signature.source}.py")]
        files = [file for place in places for file in ([place] if place.is_file() else place.rglob("*.py"))]
        # The `f` of an f-string that goes on in the next line is no letter of the message.
        texts = [squeeze(re.sub(r"\bf(?=[\"'])|\{[^{}\n]*\}|%[sd]", "", file.read_text())) for file in files]
        if not any(Phrase(words).anchor[:24] in text for words in signature.says for text in texts):
            missing.append((signature.source, signature.says[0]))
    assert len(cited) > 30 and missing == []
