"""Plimsoll's engine with one rule changed: no node is removed on a Friday, in UTC."""

import os
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import grpc
from plimsoll.v1.engine_pb2 import Decision, ScaleUpRequest, ScaleUpResponse, Situation
from plimsoll.v1.reason_pb2 import SUBJECT_KIND_NODE

from serving import MAX_MESSAGE_BYTES, SERVICE, TLS_VARIABLES, serve, uses_tls

FROZEN_DAYS = os.environ.get("FROZEN_DAYS", "Fri").split(",")
DAY_MS = 24 * 3600 * 1000


def scale_down(situation: Situation, context: grpc.ServicerContext) -> Decision:
    now = situation.now_unix_ms
    day = datetime.fromtimestamp(now / 1000, UTC)
    if f"{day:%a}" in FROZEN_DAYS:
        situation.vetoes.add(kind=SUBJECT_KIND_NODE, message=f"no node goes on a {day:%A}")
    decision = ask("ScaleDown", situation, context)
    # The rule can change at midnight, even if the cluster does not.
    midnight = now - now % DAY_MS + DAY_MS
    decision.wake_unix_ms = min(decision.wake_unix_ms or midnight, midnight)
    return decision


def ask(call: str, situation: Situation, context: grpc.ServicerContext) -> Decision:
    # The messages of both calls are alike on the wire.
    encode, decode = ScaleUpRequest.SerializeToString, ScaleUpResponse.FromString
    send = upstream().unary_unary(f"/{SERVICE}/{call}", encode, decode)
    try:
        return send(ScaleUpRequest(situation=situation), timeout=30).decision
    except grpc.RpcError as error:
        upstream.cache_clear()  # The certificate may have been renewed.
        context.abort(error.code(), error.details() or "")


@cache
def upstream() -> grpc.Channel:
    address = os.environ["PLIMSOLL_UPSTREAM"]
    size = ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)
    if not uses_tls():
        return grpc.insecure_channel(address, [size])
    cert, key, ca = (Path(os.environ[name]).read_bytes() for name in TLS_VARIABLES)
    name = ("grpc.ssl_target_name_override", "engine.plimsoll")
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, cert), [size, name])


if __name__ == "__main__":
    serve(partial(ask, "ScaleUp"), scale_down)
