import ast
import graphlib
import re
import shutil
import sys

import pytest

from vllm_doctor.judge.registry import Registry

from .support.machine import REPOSITORY

PACKAGE = REPOSITORY / "vllm_doctor"


# Each may import only from those before it.
LAYERS = (
    *("version", "base", "formats", "facts", "contract", "predict", "fixes", "checks", "probes", "render", "report"),
    *("catalogue", "logs", "rehearsal", "target", "judge", "commands", "doctor", "plugin", "cli"),
    *("hook", "__init__", "__main__"),
)
MODULES = {".".join(["", *path.relative_to(PACKAGE).with_suffix("").parts]): path for path in PACKAGE.rglob("*.py")}


def imports_in(module):
    """Wherever they stand: in a function, or under TYPE_CHECKING. Ours start with a dot, and name a module."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = ".".join([*module.split(".")[: -node.level], *filter(None, [node.module])])
            for alias in node.names:
                yield next(name for name in _candidates(base, alias.name) if name in MODULES)


def _candidates(base, name):
    return f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__"


def imports_of(folder):
    prefix = f".{folder.replace('/', '.')}."
    return {name for module in MODULES if f"{module}.".startswith(prefix) for name in imports_in(module)}


def test_imports_point_one_way():
    assert {module.split(".")[1] for module in MODULES} == set(LAYERS)
    upwards = {
        (layer, name)
        for position, layer in enumerate(LAYERS)
        for name in imports_of(layer)
        if name.startswith(".") and name.split(".")[1] not in LAYERS[: position + 1]
    }
    assert upwards == set()


def test_no_modules_form_a_circle():
    order = graphlib.TopologicalSorter({module: set(imports_in(module)) for module in MODULES}).static_order()
    assert set(order) >= set(MODULES)


@pytest.mark.parametrize("folder", ["checks", "predict", "fixes"])
def test_checks_see_facts_and_never_the_host(folder):
    imported = set(imports_of(folder))
    assert not imported & {"os", "sys", "subprocess", "pathlib", "shutil", "ctypes", "platform"}
    assert not [name for name in imported if name.startswith((".probes", ".formats", ".cli", ".render"))]


def modules_with(has):
    return {module for module, path in MODULES.items() if any(map(has, ast.walk(ast.parse(path.read_text()))))}


def calls(*names):
    return lambda node: isinstance(node, ast.Call) and ast.unparse(node.func).endswith(names)


def test_only_the_judge_runs_checks():
    assert modules_with(calls("check.function")) == {".judge.outcomes"}
    assert {module for module in MODULES if ".judge.outcomes" in imports_in(module)} == {
        ".judge.judge",
        ".judge.builds",
    }
    defined = {name for module in MODULES for name in imports_in(module) if name.startswith(".checks")}
    assert not [name for name in defined if "@check(" in MODULES[name].read_text()]


def test_only_a_target_builds_facts():
    outside = {module for module in modules_with(calls("Snapshot", ".replaced")) if not module.startswith(".target.")}
    assert outside == {
        *(".facts.snapshot", ".facts.snapshot_file"),  # They define and load a snapshot.
        *(".judge.doubt", ".judge.overrides"),  # They try a doubtful fact both ways, and note --deep's causes.
        ".logs.remedies",  # It tells a fix the shell of a log's host. No check runs on that.
    }


def test_only_one_file_turns_a_failure_into_a_warning():
    def softens(node):
        return calls("replace")(node) and any("status='warn'" in ast.unparse(each) for each in node.keywords)

    assert modules_with(softens) == {".judge.softening"}


def test_only_one_file_parses_python_beside_the_callers_threads():
    in_this_process = {module for module in modules_with(calls("ast.parse")) if ".child." not in module}
    assert in_this_process == {".formats.python_syntax"}


IN_A_CHILD = {"pynvml", "huggingface_hub", "psutil", "ray", "torch", "triton", "vllm", "zmq"}


@pytest.mark.parametrize(
    ("folder", "own", "allowed"),
    [
        ("formats", (".formats", ".base.records"), set()),
        ("probes/in_child", ".probes.in_child", IN_A_CHILD),
        ("rehearsal/child", (".rehearsal.child", ".probes.in_child"), IN_A_CHILD),
    ],
)
def test_self_contained_folders(folder, own, allowed):
    assert {name for name in imports_of(folder) if not name.startswith(own)} <= sys.stdlib_module_names | allowed


@pytest.mark.parametrize("check", Registry().checks.values(), ids=lambda check: check.id)
def test_every_code_is_in_the_manual(check):
    source = (PACKAGE / "checks" / f"{check.id.replace('.', '/')}.py").read_text()
    manual = set(
        re.findall(r"`([a-z][a-z-]+)`(?=[:,]| \(a warning)", " ".join(re.findall(r"- `.*", check.function.__doc__)))
    )
    used = set(re.findall(r'(?:fail|warn|problem)\(\s*"([a-z-]+)"|code, \w+ = "([a-z-]+)"', source))
    assert manual and {"".join(groups) for groups in used} <= manual


def test_the_contributors_check_needs_no_other_file(healthy, tmp_path):
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/contributing.md").read_text(), re.S)[1]
    for name in ("vllm_doctor", "checks"):
        shutil.copytree(REPOSITORY / name, tmp_path / "clone" / name)
    (tmp_path / "clone/vllm_doctor/checks/gpu/display.py").write_text(example)
    healthy.env["PYTHONPATH"] = f"{healthy.site}:{tmp_path / 'clone'}"
    assert healthy.judge().status("gpu.display") == "pass"
    with_desktop = healthy.judge_edited(
        driver={"nvml": {"status": 0, "gpus": [{"processes": [{"pid": 9, "name": "Xorg"}]}]}}
    )
    assert with_desktop.problems["gpu.display"] == "warn has-desktop"
