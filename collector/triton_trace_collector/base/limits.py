"""Limits on the size and duration of requests and replies. docs/collector.md lists them."""

SPANS_BODY_BYTES = 16 << 20  # before and after decompression; also of any gRPC message
ATTACHMENTS_BODY_BYTES = 32 << 20
QUERY_BODY_BYTES = 64 << 20
SPANS_PER_REQUEST = 100_000
DIGESTS_PER_REQUEST = 50_000
DECODED_BYTES_PER_REQUEST = 8 << 30  # of attachments, members of packs included
OBJECTS_PER_REQUEST = 1_000_000  # objects and arrays in JSON, messages in protobuf
JSON_NESTING = 64  # messages; protobuf's own parser stops at 100
QUERY_STRING_BYTES = 16 << 10
COMPILES_PER_REPLY = 100_000
SEARCH_RESULTS = 1500
SEARCH_SPANS = 50_000  # in all of its results
SEARCH_TAGS = 16
SEARCH_SECONDS = 20
INLINE_IR_BYTES = 64 << 10  # a longer `triton.ir.text` becomes an attachment
BODY_SECONDS = 60
READER_SECONDS = 60  # for which a reader may take nothing of a large reply

# What may be in hand at once. Past it, the answer is 429.
BODIES_BYTES = 80 << 20
BODY_MINIMUM_BYTES = 256 << 10  # what the smallest request counts as
OPEN_READS = 64
REPLIES_BYTES = 256 << 20
SMALL_REPLY_BYTES = 1 << 20  # up to this, a reply is not counted

# The estimated memory of the bodies that are parsed at once. Past it, a request waits for its turn.
WORKING_BYTES = 64 << 20
