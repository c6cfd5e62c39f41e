import json
import os
import shutil
import threading

import pytest

from vllm_doctor.base import knowledge
from vllm_doctor.base.deadline import Deadline
from vllm_doctor.formats.binary import BinaryFile
from vllm_doctor.probes import cache

from ..support import hardware, installs
from ..support.machine import REPOSITORY, Machine, settle


@pytest.fixture(scope="module")
def settled(tmp_path_factory, standin_driver, bytecode):
    """A host that fails for what is in a library, and its report with no cache."""
    machine = Machine(tmp_path_factory.mktemp("cached"), standin_driver, bytecode)
    machine.install(installs.MIDDLE).with_gpus(hardware.RTX_5090, "12.8")
    settle()
    expected = machine.judge()
    assert expected.problems == {"driver.ptx": "fail ptx-too-new"} and not (machine.folder / ".cache").exists()
    return machine, expected.document


@pytest.fixture
def host(settled, tmp_path):
    machine, expected = settled
    machine.env |= {"XDG_CACHE_HOME": str(tmp_path)}

    class Host:
        file = tmp_path / "vllm-preflight/files.cache"

        def agrees(self, **env):
            verdict = machine.judge("--timeout", "20", **env)
            assert verdict.stderr == ""
            return _without_folders(verdict.document) == _without_folders(expected)

        def forge(self):
            """Make every entry say that the driver can compile the PTX, with a valid checksum."""
            entries = json.loads(self.file.read_bytes().partition(b"\n")[2])
            for library in (value for key, value in entries.items() if "\0library\0" in key):
                for group in library["kernels"] or ():
                    group["ptx_isa"] = group["ptx_isa"] and [8, 0]
            cache._write(str(self.file), entries)

    assert Host().agrees()
    return Host()


def _without_folders(report):
    return [result for result in report["results"] if result["id"] != "host.disk" or result["status"] != "pass"]


def test_a_second_run_reads_it_and_writes_nothing(host):
    before = host.file.stat()
    assert host.agrees() and (host.file.stat().st_ino, before.st_mode & 0o777) == (before.st_ino, 0o600)
    host.forge()
    assert not host.agrees()  # So the tests below show that it was set aside.
    assert host.agrees(PREFLIGHT_NO_CACHE="1")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"ptx_isa":[8,8]', b'"ptx_isa":[8,0]'),
        lambda data: data.decode().encode("utf-16"),
        lambda data: cache._checksum(b"[" * 10**5) + b"\n" + b"[" * 10**5,
        lambda data: cache._checksum(b"[]") + b"\n[]",
        lambda data: data + b" " * cache.MAX_BYTES,
    ],
    ids=["empty", "cut", "one digit", "utf-16", "deep", "a list", "huge"],
)
def test_a_damaged_one_is_replaced(host, damage):
    whole = host.file.read_bytes()
    host.file.write_bytes(damage(whole))
    assert host.file.read_bytes() != whole and host.agrees()
    assert len(host.file.read_bytes()) == len(whole)


@pytest.mark.parametrize(
    "make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("/dev/zero")], ids=["fifo", "dir", "link"]
)
def test_something_else_in_its_place(host, make):
    host.file.unlink()
    make(host.file)
    assert host.agrees() and os.listdir(host.file.parent) == [host.file.name]


def test_one_that_others_may_write_is_not_believed(host):
    host.forge()
    host.file.chmod(0o666)
    assert host.agrees()


@pytest.mark.system
def test_another_users_is_neither_believed_nor_written(host):
    host.forge()
    os.chown(host.file, 12345, 12345)
    assert host.agrees()
    shutil.rmtree(host.file.parent)
    os.chown(host.file.parents[1], 12345, 12345)
    assert host.agrees() and not host.file.parent.exists()


def test_a_folder_that_cannot_be_made(host):
    shutil.rmtree(host.file.parent)
    host.file.parent.write_text("")
    assert host.agrees()


def test_another_copy_of_the_doctor_keeps_its_own_entries(host, settled, tmp_path):
    for name in ("vllm_doctor", "checks"):
        shutil.copytree(REPOSITORY / name, tmp_path / "other" / name)
    host.forge()
    settle()
    size = host.file.stat().st_size
    assert host.agrees(PYTHONPATH=f"{settled[0].site}:{tmp_path / 'other'}") and host.file.stat().st_size > size


def test_a_library_that_changed_is_read_again(machine):
    machine.install(installs.MIDDLE).with_gpus(hardware.RTX_5090, "12.8")
    (machine.folder / ".cache").mkdir()
    settle()
    assert machine.judge().problems == {"driver.ptx": "fail ptx-too-new"}
    # Neither the size, the inode, the time of modification nor the first page tells.
    for path in machine.site.glob("vllm/**/*.so"):
        status = path.stat()
        path.write_bytes(path.read_bytes().replace(b"\x08\0\x08\0", b"\0\0\x08\0"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert machine.judge().status("driver.ptx") == "pass"
    settle()
    assert machine.judge().status("driver.ptx") == "pass"


def test_a_file_that_may_still_be_written_has_no_fingerprint(tmp_path):
    (tmp_path / "new").write_bytes(b"x")
    with BinaryFile(str(tmp_path / "new")) as new, BinaryFile(os.__file__) as old:
        assert (cache.fingerprint(new), bool(cache.fingerprint(old))) == (None, True)


def test_the_tables_survive_it():
    for area in (path.stem for path in (REPOSITORY / "checks").glob("*.toml")):
        assert json.loads(json.dumps(knowledge.known(area))) == knowledge.known(area)


@pytest.mark.parametrize("stalled", ["_read", "_write"])
def test_a_stalled_one_is_left_behind(tmp_path, monkeypatch, stalled):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reached, released = threading.Event(), threading.Event()
    monkeypatch.setattr(cache, stalled, lambda *arguments: reached.set() or released.wait())
    own = cache.Cache()
    own.load(Deadline(5))
    assert own.remember(str, ["key"], lambda: "value") == "value"
    own.save(Deadline(5))
    assert reached.wait(30)
    released.set()
