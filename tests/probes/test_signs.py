"""The table of signs, and the three states of a sign. tests/real/test_signs.py rewords real releases."""

import re

import pytest
from packaging.specifiers import SpecifierSet

from vllm_doctor.base.knowledge import known
from vllm_doctor.facts.snapshot import FACT_TYPES
from vllm_doctor.formats.python_source import listed_names
from vllm_doctor.probes.source.signs import Signs, table
from vllm_doctor.probes.source.tree import SourceTree

from ..support.installs import write
from ..support.machine import REPOSITORY


def test_each_sign_has_one_search_and_gives_a_fact_that_exists():
    code = "".join(path.read_text() for path in (REPOSITORY / "vllm_doctor").rglob("*.py"))
    code += (REPOSITORY / "checks/launch.toml").read_text()
    assert len(table()) == sum(isinstance(keys, dict) for group in known("signs").values() for keys in group.values())
    for name, sign in table().items():
        fact, field, *member = re.split("[.:]", sign.gives)
        assert field in FACT_TYPES[fact]._fields, name
        assert sum(map(bool, (sign.text, sign.pattern, sign.names))) == 1, name
        assert member or f'"{name}"' in code or f"'{name}'" in code, name
        SpecifierSet(sign.releases)


@pytest.mark.parametrize(
    ("name", "version", "state"),
    [
        ("auto-length", "0.12.0", "absent"),
        ("auto-length", "0.14.0rc1.dev5+g1234", "absent"),
        ("auto-length", "0.14.0", "lost"),
        ("auto-length", "0.35.0+cu129", "lost"),
        ("auto-length", "0.40.1.dev7+gabc.d20270101", "lost"),
        ("auto-length", "0.1.dev20345+gabc", "lost"),
        ("auto-length", "dev", "lost"),
        ("auto-length", None, "lost"),
        ("refuses-model-flag", "0.11.0+cu129", "lost"),
        ("refuses-model-flag", "0.11.1", "absent"),
        ("refuses-model-flag", None, "absent"),
        ("pairs-for-json", "0.6.3", "lost"),
        ("auto-length", "0.6.3", "absent"),
    ],
)
def test_a_sign_that_is_not_found(tmp_path, name, version, state):
    signs = Signs("vllm", SourceTree(str(tmp_path)), version)
    assert (signs.has(name), list(signs.lost)) == ((True, [name]) if state == "lost" else (False, []))


def test_a_sign_is_present_in_any_release_that_has_it(tmp_path):
    write(tmp_path, {"engine/arg_utils.py": "type=human_readable_int_or_auto\n"})
    signs = Signs("vllm", SourceTree(str(tmp_path)), "0.9.0")
    assert signs.has("auto-length") and not signs.lost


@pytest.mark.parametrize(
    ("source", "names", "is_all"),
    [
        ("T = [\"a\", 'b']", "ab", True),
        ('T = Literal[\n    "a",  # "c"\n    "b",\n]', "ab", True),
        ('U = {"b": 2}\nT = {"a": f("c"), **U}', "ab", True),
        ('T = Lazy(a="A", **{"b": "B"})', "ab", True),
        ('T = ["a", B]', "a", False),
        ('T = {"a": 1, **IMPORTED}', "a", False),
        ('T = {"a": 1, **T}', "aaaa", False),
        ('T = ["a", "b"] + MORE', "ab", False),
        ('T = ["a", "b"]\nT.append("c")', "ab", False),
        ("T = gather()", "", False),
        ('U = ["a"]', "", False),
    ],
)
def test_a_list_counts_only_if_all_of_it_is_understood(source, names, is_all):
    assert listed_names(f"\n{source}\n", "\nT = ") == (list(names), is_all)
