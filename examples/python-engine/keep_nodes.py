"""Plimsoll's engine with one rule added: no node with the label in KEEP_LABEL is removed."""

import os
from functools import partial

import grpc
from plimsoll.v1.engine_pb2 import Decision, Situation
from plimsoll.v1.reason_pb2 import REASON_CODE_NODE_PROTECTED, SUBJECT_KIND_NODE

from delegate import ask
from serving import serve

LABEL = os.environ.get("KEEP_LABEL", "keep=true")
KEY, _, VALUE = LABEL.partition("=")


def scale_down(situation: Situation, context: grpc.ServicerContext) -> Decision:
    names = [node.name for node in situation.snapshot.nodes if node.labels.get(KEY) == VALUE]
    # A veto without subjects would keep every node.
    if names:
        situation.vetoes.add(
            kind=SUBJECT_KIND_NODE,
            subjects=names,
            code=REASON_CODE_NODE_PROTECTED,
            message=f"it is labelled {LABEL}",
        )
    return ask("ScaleDown", situation, context)


if __name__ == "__main__":
    serve(partial(ask, "ScaleUp"), scale_down)
