import pytest

from .support import hardware, installs
from .support.machine import Machine

SLOW_MARKERS = ("wheels", "wine", "qemu", "system")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every test that needs no GPU, and fail if one skips")


def pytest_configure(config):
    if not config.option.markexpr:
        left_out = ("gpu",) if config.getoption("--all") else ("gpu", *SLOW_MARKERS)
        config.option.markexpr = " and ".join(f"not {marker}" for marker in left_out)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--all"):
        report.outcome, report.longrepr = "failed", f"skipped under --all: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def standin_driver(tmp_path_factory):
    return hardware.build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def machine(tmp_path, standin_driver, bytecode):
    return Machine(tmp_path, standin_driver, bytecode)


@pytest.fixture
def healthy(machine):
    return machine.install(installs.MIDDLE).with_gpus(hardware.H100, "12.9")
