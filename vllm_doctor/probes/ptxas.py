"""The assembler that Triton brings along, which has trailed the newest GPUs."""

import os

from ..definitions import probe
from ..errors import Skip
from ..facts import Ptxas
from .context import Context
from .toolkit import tool_version

_BLACKWELL = (10, 0)


@probe("ptxas")
def ptxas(context: Context) -> Ptxas:
    packages, driver = context.facts.interpreter.packages, context.facts.driver
    gpus = (*(driver.cuda.gpus or ()), *(driver.nvml.gpus or ()))
    if "triton" not in packages or not any(gpu.capability and gpu.capability >= _BLACKWELL for gpu in gpus):
        raise Skip("Triton's ptxas is examined only for Blackwell and later GPUs.")
    tools = os.path.join(packages["triton"], "backends", "nvidia", "bin")
    if os.path.exists(os.path.join(tools, "ptxas-blackwell")):
        variable, bundled = "TRITON_PTXAS_BLACKWELL_PATH", [os.path.join(tools, "ptxas-blackwell")]
    else:
        # Inductor points Triton at torch's own copy where there is one.
        variable, bundled = "TRITON_PTXAS_PATH", [os.path.join(tools, "ptxas")]
        bundled[:0] = [os.path.join(packages["torch"], "bin", "ptxas")] if "torch" in packages else []
    for path in filter(None, (os.environ.get(variable), *bundled)):
        version, _ = tool_version(context, path)
        if version:
            return Ptxas(path, version, variable)
    raise Skip("Triton has no ptxas that tells its version.")
