"""The sidecar's folder of core dumps."""

import os
import time

from triton_trace.sidecar.convert import gpu_dumps


def write(tmp_path, name, age=0):
    path = tmp_path / "gpu-dumps" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(1 << 16))
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_a_process_gets_only_its_own_dump_whatever_time_the_name_has(tmp_path):
    started_ns = time.time_ns() - 100 * 10**9
    write(tmp_path, "a.b.7.99.nvcudmp", age=200)
    for name in ("a.b.77.101.nvcudmp", "c.7.101.nvcudmp", "a.b.7.x.nvcudmp"):
        write(tmp_path, name)
    assert gpu_dumps.find(str(tmp_path), "a.b.7", started_ns) is None
    own = write(tmp_path, "a.b.7.100.nvcudmp")
    assert gpu_dumps.find(str(tmp_path), "a.b.7", started_ns) == own


def test_the_oldest_dumps_go_but_none_that_may_be_unread(tmp_path):
    ages = {"h.1.1.nvcudmp": 9000, "h.2.1.nvcudmp": 8000, "other.3.1.nvcudmp": 5, "h.4.1.nvcudmp": 1, "notes": 9999}
    _, older, unread, read, foreign = (write(tmp_path, name, age) for name, age in ages.items())
    gpu_dumps.tidy(str(tmp_path), 35 << 16, read)
    assert set(read.parent.iterdir()) == {older, unread, read, foreign}
    gpu_dumps.tidy(str(tmp_path), 1 << 16, read)
    assert set(read.parent.iterdir()) == {unread, foreign}
