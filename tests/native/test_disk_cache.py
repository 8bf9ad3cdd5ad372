"""The disk cache of machine code."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pijit.native.llvm import compiler, disk_cache


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def was_cached(number=7):
    library = compiler.Library(f"define i64 @f() {{\n ret i64 {number}\n}}", ["f"])
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("f"))() == number
    return library.was_cached


@pytest.mark.slow
def test_another_process_compiles_nothing(cache):
    script = """if True:
        import numpy as np, pijit
        from loops import PROGRAMS
        function, make = PROGRAMS["cholesky"]
        args, jitted = make("small", np.random.default_rng(0)), pijit.jit(function, dynamic=True)
        assert np.allclose(jitted(*args), function(*args))
        print(jitted._dispatcher.compiler.entries[0].graph.run.was_cached)
    """
    seen = []
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
        seen.append((output, files(cache)))
    assert seen == [("False\n", seen[0][1]), ("True\n", seen[0][1])]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:20],
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: bytes(len(data)),
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
    ],
)
def test_a_damaged_file_is_replaced(damage, cache):
    assert [was_cached(), was_cached()] == [False, True]
    (path,) = files(cache)
    path.write_bytes(damage(path.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_a_file_under_the_wrong_name_is_not_run(cache):
    was_cached(1), was_cached(2)
    first, second = files(cache)
    first.write_bytes(second.read_bytes())
    assert sorted([was_cached(1), was_cached(2)]) == [False, True]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_file_that_others_may_write_is_not_run(cache):
    was_cached()
    files(cache)[0].chmod(0o666)
    assert [was_cached(), was_cached()] == [False, True]


@pytest.mark.parametrize("part", ["cpu", "features", "relocation", "code_model", "llvm"])
def test_the_key_covers_the_machine_and_the_compiler(part, monkeypatch):
    was_cached()
    linker = compiler._linker(0)
    monkeypatch.setattr(compiler, "_linker", lambda _: linker)
    if part != "llvm":
        other = compiler._host()._replace(**{part: "other"})
        monkeypatch.setattr(compiler, "_host", lambda: other)
    else:
        monkeypatch.setattr(compiler.binding, "llvm_version_info", (1, 2, 3))
    assert not was_cached()


def test_the_cache_is_for_its_owner_alone(cache):
    before = os.umask(0)
    try:
        was_cached()
    finally:
        os.umask(before)
    modes = {path.stat().st_mode & 0o777 for path in (cache, *cache.rglob("*"))}
    assert modes == {0o700, 0o600}


def test_a_folder_that_cannot_be_written_costs_only_compiles(cache):
    cache.write_text("a file is in the way")
    assert [was_cached(), was_cached()] == [False, False]
    assert cache.read_text() == "a file is in the way"


def test_readers_see_whole_files_among_concurrent_writers(cache):
    key, images = disk_cache.key_of(), [bytes([n]) * 200_000 for n in range(4)]

    def write_and_read(image):
        disk_cache.store(key, image)
        return disk_cache.load(key)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, images * 20)) <= set(images)
    assert len(files(cache)) == 1


def test_the_files_used_longest_ago_go_and_others_files_stay(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 16 * 35_000)
    keys = [f"{number:064}" for number in range(4)]
    for age, key in enumerate(keys[:3]):
        disk_cache.store(key, bytes(10_000))
        os.utime(disk_cache._path(key), (age, age))
    (notes := cache / "0" / "notes.txt").write_bytes(bytes(100_000))
    disk_cache.load(keys[0])
    disk_cache.store(keys[3], bytes(10_000))
    assert [disk_cache.load(key) is not None for key in keys] == [True, False, True, True]
    assert notes.exists()
