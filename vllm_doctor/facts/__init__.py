"""The shape of each built-in fact, and so of a snapshot file.

Saved snapshots must keep opening: add fields with a default, and never rename, retype or remove one.
"""

from .cluster import Absence, Difference, Network, Peers
from .driver import CompatPackage, Driver, DriverFiles, DriverLibrary, Gpu, GpuProcess, Stop, Version
from .host import Folder, Host, Interpreter, Port, Resources
from .install import (
    Binaries,
    Install,
    KernelGroup,
    Library,
    LinkFault,
    LinkKind,
    Links,
    Packages,
    Source,
    Target,
    Torch,
    Violation,
    Vllm,
)
from .launch import ArgumentFault, BadVariable, Engine, Environment, Launch, LaunchKind, Settings
from .model import CacheLayout, Config, FileFault, Model, Quantization, Quantizer, Rope, Support, Weights
from .process import Deep, Process, Script, Step
from .toolchain import Compilers, FlashInfer, Inductor, Ptxas, Toolkit, ToolkitFolder

__all__ = [
    "Absence",
    "ArgumentFault",
    "BadVariable",
    "Binaries",
    "CacheLayout",
    "CompatPackage",
    "Compilers",
    "Config",
    "Deep",
    "Difference",
    "Driver",
    "DriverFiles",
    "DriverLibrary",
    "Engine",
    "Environment",
    "FileFault",
    "FlashInfer",
    "Folder",
    "Gpu",
    "GpuProcess",
    "Host",
    "Inductor",
    "Install",
    "Interpreter",
    "KernelGroup",
    "Launch",
    "LaunchKind",
    "Library",
    "LinkFault",
    "LinkKind",
    "Links",
    "Model",
    "Network",
    "Packages",
    "Peers",
    "Port",
    "Process",
    "Ptxas",
    "Quantization",
    "Quantizer",
    "Resources",
    "Rope",
    "Script",
    "Settings",
    "Source",
    "Step",
    "Stop",
    "Support",
    "Target",
    "Toolkit",
    "ToolkitFolder",
    "Torch",
    "Version",
    "Violation",
    "Vllm",
    "Weights",
]
