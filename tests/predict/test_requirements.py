import pytest

from vllm_doctor.predict.requirements import violation


@pytest.mark.parametrize(
    ("installed", "wanted", "outcome"),
    [
        ("0.8.5", "==0.8.5", None),
        ("0.8.5.post1", "==0.8.5", "too new"),
        ("0.8.5.post1", ">0.8.5", "too old"),
        ("2.9.0+cu128", "==2.9.0", None),
        ("2.9.0.dev1", "==2.9.0", "too old"),
        ("5.0.0rc1", "<5,>=4.56", "too new"),
        ("4.50.0", "<5,>=4.56", "too old"),
        ("1.3", "~=1.2.0", "too new"),
        ("no version", ">=1", None),
        ("1.0", "no specifier", None),
    ],
)
def test_versions_compare_as_pip_compares_them(installed, wanted, outcome):
    found = violation("vllm", "package", wanted, installed)
    assert (found and ("too new" if found.too_new else "too old")) == outcome
