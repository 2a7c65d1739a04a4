"""URL paths and gRPC service names that the server and its clients share."""

SPANS = "/v1/traces"
QUERIES = "/api/v1/"
PAGED_QUERY = "compiles"  # the one whose answer can be as long as the store
HEALTH = "/healthz"
TRACE_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
ATTACHMENT_SERVICE = "triton_trace.v1.AttachmentService"
PROTOBUF = "application/x-protobuf"
