"""Writers wait for each other, clear up after each other, and keep a file's permissions."""

import multiprocessing
import os
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest
from samples import small, smooth

from imrelm import RELMRegressor, load, save
from imrelm.storage import atomic
from imrelm.storage.atomic import locked, replacing


def write(path, content=b"new"):
    with locked(path), replacing(path, wait=True) as stream:
        stream.write(content)


def test_a_save_waits_for_the_lock(tmp_path):
    model, path = small(RELMRegressor).fit(*smooth(30)), tmp_path / "m"
    path.write_text("old")
    with ThreadPoolExecutor() as pool, locked(path):
        saving = pool.submit(save, model, path)
        assert not wait([saving], timeout=0.3).done
        write(path, b"updated")
    assert load(path).n_hidden == model.n_hidden


@pytest.mark.parametrize("name", ["m", "[m]*", "é" * 120, "模" * 84, "🙂" * 63])
def test_the_next_write_clears_a_killed_one(name, tmp_path):
    path = tmp_path / name
    program = (
        "import os, sys; from imrelm.storage.atomic import replacing\n"
        "with replacing(sys.argv[1]): os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", program, path])
    assert len(list(tmp_path.glob(".*.part"))) == 1
    write(path)
    assert path.read_bytes() == b"new" and not list(tmp_path.glob(".*.part"))


def test_a_write_in_progress_is_not_cleared(tmp_path):
    with replacing(tmp_path / "m") as slow:
        write(tmp_path / "m")
        slow.write(b"last")
    assert (tmp_path / "m").read_bytes() == b"last"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="Needs several users.")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("old_lock", [False, True])
def test_a_group_shares_a_file(old_lock):
    def write_as(user):
        os.setgroups([4000])
        os.setgid(user)
        os.setuid(user)
        os.umask(0o077)
        write(path, str(user).encode())

    with tempfile.TemporaryDirectory() as folder:  # Others cannot reach pytest's.
        path = Path(folder, "m")
        write(Path(folder, "imports"))
        path.touch()
        for item, mode in (folder, 0o770), (path, 0o660):
            os.chown(item, 4001, 4000)
            Path(item).chmod(mode)
        if old_lock:
            Path(folder, ".m.lock").touch(0o644)
        for user in 4001, 4002:
            process = multiprocessing.get_context("fork").Process(target=write_as, args=[user])
            process.start()
            process.join()
            assert path.read_text() == str(user)
        write(path)
        found = path.stat()
        assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (4002, 4000, 0o660)


def test_an_open_file_is_waited_for_as_on_windows(tmp_path, monkeypatch):
    path, replace = tmp_path / "m", Path.replace
    path.write_text("old")

    def as_on_windows(draft, target):
        if str(target) in [file.path for file in psutil.Process().open_files()]:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with path.open() as reader:
        monkeypatch.setattr(atomic.time, "sleep", lambda _: None)
        with pytest.raises(OSError, match="another program has it open"):
            write(path)
        assert path.read_text() == "old" and not list(tmp_path.glob(".*.part"))
        monkeypatch.setattr(atomic.time, "sleep", lambda _: reader.close())
        write(path)
    assert path.read_text() == "new"
