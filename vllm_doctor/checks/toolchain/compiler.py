from ...contract import Finding, Findings, Fix, Snapshot, check, if_known, passed, problem
from ...fixes.shell import command_line, flag, pip_install, prepend_path, set_variables, unset_variable
from ...predict.build import compiles, installed_vllm
from ...predict.flashinfer import Use, uses


@check(
    "toolchain.compiler",
    needs=("compilers", "driver", "toolkit", "model", "engine", "support"),
    after=("install.build", "driver.available"),
    order=320,
    required_by_name=True,
)
def compiler(facts: Snapshot) -> Findings:
    """The tools are there with which Triton, FlashInfer and Inductor compile during the start.

    Triton builds a small C module on first use, with `CC`, else `gcc`, else `clang`; a bare `cc` is not found.
    FlashInfer needs `c++` and `ninja`. On a CPU build, Inductor needs `g++`. Linux only.

    - `compiler-missing`, `ninja-missing`: the program is not on `PATH`, or the variable names none. Starting
      `/venv/bin/vllm` by its path does not put that folder's `ninja` there.
    - `python-headers-missing`: there is no `Python.h`, as without Debian's `python3-dev`.
    - `libcuda-unlinkable`: Triton cannot find the driver, or links with `-lcuda` and there is no `libcuda.so`.

    It only warns where the start may do without: with `--enforce-eager`, with modules in Triton's cache, or
    on a CPU build with no launch.
    """
    vllm, found = installed_vllm(facts), facts.compilers
    if vllm.target == "cpu" and compiles(facts):
        doubt = None if facts.launch.given else "the launch has --enforce-eager"
        eager = Fix("Or do not compile.", flag("--enforce-eager"))
        yield from _host_tools(facts, "Inductor", found.missing_gxx, "g++", doubt, [eager])
    if vllm.target == "cuda" and "triton" in facts.interpreter.packages:
        doubt = "the modules in its cache are enough" if found.triton_compiled_before else None
        doubt = doubt or (None if compiles(facts) else "the model runs no Triton kernel")
        yield from _host_tools(facts, "Triton", found.missing_c, "gcc", doubt, [])
        yield from _libcuda(facts, doubt)
    builds = if_known(lambda: _flashinfer_builds(facts)) if vllm.target == "cuda" else None
    for use in builds or ():
        if found.missing_cxx:
            yield _lacks(
                "compiler-missing",
                "FlashInfer",
                found.missing_cxx,
                use.doubt,
                _compiler_fixes(facts, found.missing_cxx, "g++"),
            )
        if facts.toolkit.ninja is None:
            yield _lacks(
                "ninja-missing", "FlashInfer", "no ninja", use.doubt, [Fix("Install it.", pip_install(facts, "ninja"))]
            )
        elif facts.toolkit.ninja == "off-path":
            folder = facts.interpreter.prefix + ("\\Scripts" if facts.interpreter.platform == "win32" else "/bin")
            fix = Fix("Put the environment's programs on PATH, as activating it does.", prepend_path(facts, folder))
            yield _lacks("ninja-missing", "FlashInfer", f"no ninja on PATH, though {folder} has one", use.doubt, [fix])
    yield passed("This start has the tools that it compiles with.")


def _flashinfer_builds(facts: Snapshot) -> list[Use]:
    flashinfer = facts.toolkit.flashinfer
    return uses(facts)[:1] if flashinfer and not flashinfer.prebuilt and not facts.toolkit.nvcc_error else []


def _install(package: str) -> Fix:
    return Fix(f"Install {package}; on Debian and Ubuntu:", f"sudo apt-get install {package}")


def _compiler_fixes(facts: Snapshot, missing: str, package: str) -> list[Fix]:
    """No package helps while a variable names another program."""
    variable = missing.partition(" ")[0]
    if variable not in ("CC", "CXX"):
        return [_install(package)]
    return [Fix(f"Correct {variable}, or unset it to use the compiler on PATH.", unset_variable(facts, variable))]


def _lacks(code: str, who: str, what: str, doubt: str | None, fixes: list[Fix]) -> Finding:
    summary = f"{who} compiles during the start, and {'finds ' if what.startswith('no ') else ''}{what}"
    return problem(
        code,
        summary + (f"; it will crash unless {doubt}." if doubt else "."),
        certain=not doubt,
        scope="install",
        fixes=fixes,
    )


def _host_tools(
    facts: Snapshot, who: str, missing: str | None, package: str, doubt: str | None, others: list[Fix]
) -> Findings:
    if missing:
        yield _lacks("compiler-missing", who, missing, doubt, [*_compiler_fixes(facts, missing, package), *others])
    if header := facts.compilers.missing_header:
        headers = f"python{facts.interpreter.version.rpartition('.')[0]}-dev"
        yield _lacks("python-headers-missing", who, f"no {header}", doubt, [_install(headers), *others])


def _libcuda(facts: Snapshot, doubt: str | None) -> Findings:
    found, loaded = facts.compilers, facts.driver.cuda.path
    if found.missing_libcuda and loaded:
        fix = Fix("Tell it where the driver is.", set_variables(facts, TRITON_LIBCUDA_PATH=loaded.rpartition("/")[0]))
        yield _lacks("libcuda-unlinkable", "Triton", f"no libcuda: {found.missing_libcuda}", doubt, [fix])
    if folder := found.unlinked_libcuda:
        fix = Fix("Add the link.", command_line(facts, "sudo", "ln", "-s", "libcuda.so.1", f"{folder}/libcuda.so"))
        yield _lacks("libcuda-unlinkable", "Triton", f"no libcuda.so in {folder}", doubt, [fix])
