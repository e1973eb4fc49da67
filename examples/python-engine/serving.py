"""Serves two functions as an engine, at the address on the command line or in PLIMSOLL_LISTEN."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from plimsoll.v1 import engine_pb2 as contract

SERVICE = contract.DESCRIPTOR.services_by_name["EngineService"].full_name
# gRPC's default of 4 MiB is less than a large cluster's snapshot.
MAX_MESSAGE_BYTES = 128 << 20
TLS_VARIABLES = ("PLIMSOLL_TLS_CERT", "PLIMSOLL_TLS_KEY", "PLIMSOLL_TLS_CA")
CALLERS = {b"actuator.plimsoll", b"operator.plimsoll"}

Decide = Callable[[contract.Situation, grpc.ServicerContext], contract.Decision]


def handler(decide: Decide) -> "grpc.RpcMethodHandler[Any, Any]":
    """The messages of ScaleUp and ScaleDown are alike on the wire."""

    def answer(request: contract.ScaleUpRequest, context: grpc.ServicerContext) -> bytes:
        if uses_tls() and not CALLERS.intersection(context.peer_identities() or ()):
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "not the actuator or an operator")
        decision = decide(request.situation, context)
        return contract.ScaleUpResponse(decision=decision).SerializeToString()

    return grpc.unary_unary_rpc_method_handler(answer, contract.ScaleUpRequest.FromString)


def uses_tls() -> bool:
    return any(os.environ.get(name) for name in TLS_VARIABLES)


def certificates() -> grpc.ServerCertificateConfiguration:
    """Read for each new connection, so that a renewed certificate needs no restart."""
    cert, key, ca = (Path(os.environ[name]).read_bytes() for name in TLS_VARIABLES)
    return grpc.ssl_server_certificate_configuration([(key, cert)], ca)


def listen(server: grpc.Server, address: str) -> int:
    if not uses_tls():
        return server.add_insecure_port(address)
    if not all(os.environ.get(name) for name in TLS_VARIABLES):
        sys.exit(f"TLS needs all of {', '.join(TLS_VARIABLES)}")
    credentials = grpc.dynamic_ssl_server_credentials(
        certificates(), certificates, require_client_authentication=True
    )
    return server.add_secure_port(address, credentials)


def serve(scale_up: Decide, scale_down: Decide) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    address = os.environ.get("PLIMSOLL_LISTEN", "127.0.0.1:8086")
    address = sys.argv[1] if len(sys.argv) > 1 else address
    server = grpc.server(
        ThreadPoolExecutor(max_workers=4),
        options=[("grpc.max_receive_message_length", MAX_MESSAGE_BYTES), ("grpc.so_reuseport", 0)],
    )
    methods = {"ScaleUp": handler(scale_up), "ScaleDown": handler(scale_down)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
    probe = health.HealthServicer()
    probe.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(probe, server)

    port = listen(server, address)
    server.start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop(grace=5))
    logging.getLogger("engine").info("listening on %s:%d", address.rpartition(":")[0], port)
    server.wait_for_termination()
