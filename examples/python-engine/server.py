"""A whole engine: `python server.py [HOST:PORT]`."""

from collections.abc import Callable

import grpc
from plimsoll.v1.engine_pb2 import Decision, Situation

from scale_down import scale_down
from scale_up import scale_up
from serving import Decide, serve


def without_deltas(decide: Callable[[Situation], Decision]) -> Decide:
    def answer(situation: Situation, context: grpc.ServicerContext) -> Decision:
        if not situation.HasField("snapshot"):
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "send the full snapshot")
        return decide(situation)

    return answer


if __name__ == "__main__":
    serve(without_deltas(scale_up), without_deltas(scale_down))
