"""A ClickHouse database that the first release wrote opens whole. Add a sample for each new format; change none."""

import contextlib
import shutil
from urllib.parse import quote

from tests.support import services
from tests.support.programs import ROOT
from tests.support.stored import rows
from triton_trace_collector.base import clock
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.store import clickhouse, sqlite
from triton_trace_collector.store.interfaces import Store
from triton_trace_proto import ids


def test_a_database_of_the_first_format(tmp_path):
    """The sample was written on ClickHouse 25.8, and still has the deletion that the release's prune left failing."""
    shutil.unpack_archive(ROOT / "tests/data/format-1.clickhouse.tar.xz", tmp_path / "sample")
    with services.clickhouse_server(tmp_path / "sample") as address:
        index = clickhouse.open_index(f"clickhouse://default:{quote(services.CLICKHOUSE_PASSWORD, '')}@{address}")
        with contextlib.closing(Store(index, sqlite.open_blobs(str(tmp_path / "sample/blobs")))) as store:
            collector = Collector(store)
            index.set_setting("limits", b"none")
            index.remove_attachments(clock.now_us())
            assert index.setting("limits") == b"none" and not index.attachments.find([ids.digest(b"unused")])
            details = {row.job: collector.reader.detail(row.id) for row in rows(collector)}
            assert {job: (each.passes_state, len(each.stages)) for job, each in details.items()} == {
                "stored": ("verified", 6),
                "inline": ("inline", 6),
            }
            assert (details["stored"].launches, len(details["stored"].passes) > 50) == (3, True)
            digests = [step.ir for each in details.values() for step in each.stages + each.passes]
            assert [ids.digest(collector.reader.attachment(digest)) for digest in digests] == digests
            assert [each.kernel for each in collector.reader.pending_recipes(9)] == ["gemm"]
