"""The collector's pages name all that it has."""

import re

from tests.support.programs import ROOT
from triton_trace_collector.base import limits
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_proto.attachments import MAX_CONTENT_BYTES, MAX_PASS_TEXT_BYTES


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_query_is_listed_with_parameters_that_it_has():
    listed = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", page("queries.md"), re.MULTILINE))
    assert set(listed) == {query.name for query in QUERIES.values()}
    for query in QUERIES.values():
        assert set(re.findall(r"\w+", listed[query.name])) <= set(query.signature.parameters), query.name


def test_the_stated_limits_are_the_real_ones():
    for stated in [
        f"{limits.SPANS_BODY_BYTES >> 20} MiB, {limits.SPANS_PER_REQUEST:,} spans",
        f"{limits.ATTACHMENTS_BODY_BYTES >> 20} MiB, {limits.DIGESTS_PER_REQUEST:,} digests",
        f"decoded | {limits.DECODED_BYTES_PER_REQUEST >> 30} GiB",
        f"{limits.OBJECTS_PER_REQUEST:,} objects",
        f"{limits.COMPILES_PER_REPLY:,} in one reply",
        f"gRPC message | {limits.SPANS_BODY_BYTES >> 20} MiB",
        f"query's body | {limits.QUERY_BODY_BYTES >> 20} MiB",
        f"decoded | {MAX_CONTENT_BYTES >> 20} MiB; {MAX_PASS_TEXT_BYTES >> 20} MiB",
        f"{limits.WORKING_BYTES >> 20} MiB of estimated memory",
        f"{limits.JSON_NESTING} messages in JSON",
        f"query string | {limits.QUERY_STRING_BYTES >> 10} KiB",
        f"{limits.SEARCH_RESULTS:,} results, {limits.SEARCH_SPANS:,} spans in them",
        f"{limits.SEARCH_TAGS} tags, {limits.SEARCH_SECONDS} s",
        f"arrive | {limits.BODY_SECONDS} s",
        f"{limits.BODIES_BYTES >> 20} MiB, at least {limits.BODY_MINIMUM_BYTES >> 10} KiB",
        f"in progress | {limits.OPEN_READS}",
        f"in a span | {limits.INLINE_IR_BYTES >> 10} KiB",
    ]:
        assert stated in page("collector.md")
