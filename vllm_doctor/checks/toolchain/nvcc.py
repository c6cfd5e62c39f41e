from ...base import versions
from ...contract import Finding, Findings, Fix, Skip, Snapshot, check, passed, problem
from ...facts import Version
from ...fixes.shell import set_variables
from ...fixes.toolkit import toolkit_fixes
from ...predict.build import cuda_vllm
from ...predict.flashinfer import Use, own_floor, toolkit_needed, toolkit_version, uses
from ...predict.gpus import driver_cuda, driver_words, one_of_each_kind, visible_gpus
from ...predict.releases import first_toolkit


@check(
    "toolchain.nvcc",
    needs=("driver", "toolkit", "ptxas", "model", "engine", "support"),
    after=("toolchain.cuda_home", "driver.runtime", "gpu.arch"),
    order=290,
    advises="start",
)
def nvcc(facts: Snapshot) -> Findings:
    """The CUDA compilers that this start uses suit the GPU and the driver.

    - `toolkit-too-old`: `nvcc` does not know the GPU, or the installed FlashInfer demands a newer one for it. That
      ends in the misleading "FlashInfer requires GPUs with sm75 or higher". Without an `nvcc`, FlashInfer holds
      torch's CUDA version against the same limit, even with prebuilt kernels.
    - `toolkit-too-new`: the toolkit is a whole major release ahead of the driver, so what it builds will not run.
    - `curand-missing`: FlashInfer's sampler includes cuRAND's headers, which a bare `nvcc` package lacks.
    - `ptxas-too-old`: the `ptxas` that Triton brings does not know the GPU ("Value 'sm_121a' is not defined").

    A toolkit that this start does not use is never a fault, and neither is a minor release ahead of the driver.
    """
    cuda_vllm(facts)
    yield from _old_ptxas(facts)
    jobs, version = uses(facts), toolkit_version(facts)
    if not jobs:
        yield passed("This start compiles nothing with nvcc.")
    elif version is None:
        raise Skip(f"{facts.toolkit.nvcc} does not tell its version.")
    else:
        yield from filter(None, (_unsuitable(facts, use, version) for use in jobs))
        yield passed(f"CUDA {versions.dotted(version)} suits FlashInfer, the GPU and the driver.")


def _unsuitable(facts: Snapshot, use: Use, version: Version) -> Finding | None:
    toolkit, gpu, has = facts.toolkit, use.gpu, versions.dotted(version)
    compiles = not toolkit.nvcc_error and not (toolkit.flashinfer and toolkit.flashinfer.prebuilt)
    refused = version < (own_floor(facts, gpu.capability) or version)
    install = None
    if refused or (compiles and version < (first_toolkit(gpu.capability) or version)):
        needed = versions.dotted(toolkit_needed(facts, gpu.capability))
        code, fault = "toolkit-too-old", f"needs CUDA Toolkit {needed} or later for the {gpu}, and finds {has}"
    elif compiles and version[0] > driver_cuda(facts)[0]:
        code, fault = (
            "toolkit-too-new",
            f"will compile with CUDA {has}, whose programs {driver_words(facts)} cannot run",
        )
    elif compiles and use.sampler and not toolkit.has_curand:
        code, fault = "curand-missing", f"cannot compile its sampler: the CUDA {has} toolkit lacks cuRAND's headers"
        install = Fix(
            "Add the headers from NVIDIA's packages.", f"sudo apt-get install libcurand-dev-{has.replace('.', '-')}"
        )
        use = use._replace(attention=False)
    else:
        return None
    source = (
        "With no nvcc, it goes by torch's CUDA version." if toolkit.nvcc_error else f"Its compiler is {toolkit.nvcc}."
    )
    return problem(
        code,
        f"FlashInfer {fault}" + (f"; the start will crash unless {use.doubt}." if use.doubt else "."),
        certain=not use.doubt,
        scope="install",
        evidence=[f"This start uses FlashInfer for {use.jobs}.", source],
        fixes=toolkit_fixes(facts, use, install),
    )


def _old_ptxas(facts: Snapshot) -> Findings:
    try:
        ptxas = facts.ptxas
    except Skip:
        return
    for gpu in one_of_each_kind(gpu for gpu in visible_gpus(facts) if gpu.used):
        needed = first_toolkit(gpu.capability)
        if needed is None or ptxas.version >= needed:
            continue
        text = f"Point {ptxas.variable} at the ptxas of CUDA Toolkit {versions.dotted(needed)} or later."
        command = ptxas.replacement and set_variables(facts, **{ptxas.variable: ptxas.replacement})
        yield problem(
            "ptxas-too-old",
            f"Triton cannot compile for the {gpu}: its ptxas is from CUDA {versions.dotted(ptxas.version)}"
            + ("; a model that runs any Triton kernel will crash." if facts.launch.eager else "."),
            certain=not facts.launch.eager,
            scope="install",
            evidence=[f"Triton runs {ptxas.path}."],
            fixes=[Fix(text, command)],
        )
