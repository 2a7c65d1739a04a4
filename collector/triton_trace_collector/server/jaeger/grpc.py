"""Jaeger's storage services on the collector's gRPC port."""

import functools
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.descriptor_pb2 import ServiceDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.server.jaeger.storage_v1 import StorageV1
from triton_trace_collector.server.jaeger.storage_v2 import StorageV2
from triton_trace_proto.jaeger import storage_v1_pb2, storage_v2_pb2


def handlers(collector: Collector) -> list[grpc.GenericRpcHandler]:
    versions = [(storage_v1_pb2, StorageV1(collector)), (storage_v2_pb2, StorageV2(collector))]
    return [
        _handler(service, servicer)
        for module, servicer in versions
        for service in module.DESCRIPTOR.services_by_name.values()
    ]


def _handler(service: ServiceDescriptor, servicer: object) -> grpc.GenericRpcHandler:
    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    service.CopyToProto(declared := ServiceDescriptorProto())  # in protobuf 4, only this says which methods stream
    streaming = {method.name for method in declared.method if method.server_streaming}
    for method in service.methods:
        make = grpc.unary_stream_rpc_method_handler if method.name in streaming else grpc.unary_unary_rpc_method_handler
        methods[method.name] = make(
            functools.partial(_call_without_context, getattr(servicer, method.name)),
            request_deserializer=GetMessageClass(method.input_type).FromString,
            response_serializer=GetMessageClass(method.output_type).SerializeToString,
        )
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _call_without_context(method: Callable[[Any], Any], request: Any, context: grpc.ServicerContext) -> Any:
    return method(request)
