"""Calls `lab` at the address given with grpcio, and fails if an answer is wrong.

Messages are passed as bytes, so nothing has to be generated.
"""

import sys
import time
from collections.abc import Callable

import grpc

SERVING = b"\x08\x01"


def message(text: str, ms: int = 0) -> bytes:
    """Encodes a `lab.v1.Message` whose length and `ms` fit one byte each."""
    return bytes([0x0A, len(text), *text.encode(), *([0x10, ms] if ms else [])])


def failure(call: Callable[[], object]) -> grpc.StatusCode:
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    raise AssertionError("the call succeeded")


def check(channel: grpc.Channel) -> None:
    def unary(path: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
        return channel.unary_unary(path)

    echo = unary("/lab.v1.Lab/Echo")
    assert echo(message("ahoy")) == message("ahoy")
    assert unary("/grpc.health.v1.Health/Check")(b"") == SERVING

    repeat: grpc.UnaryStreamMultiCallable[bytes, bytes]
    repeat = channel.unary_stream("/lab.v1.Lab/Repeat")
    repeats = repeat(message("again", 5))
    assert all(b"again" in next(repeats) for _ in range(3))
    repeats.cancel()

    collect: grpc.StreamUnaryMultiCallable[bytes, bytes]
    collect = channel.stream_unary("/lab.v1.Lab/Collect")
    parts = [message("one"), message("two")]
    joined = collect(iter(parts))
    assert b"one" in joined
    assert joined.endswith(b"two")

    chat: grpc.StreamStreamMultiCallable[bytes, bytes]
    chat = channel.stream_stream("/lab.v1.Lab/Chat")
    assert list(chat(iter(parts))) == parts

    expired = failure(lambda: list(repeat(message("again", 5), timeout=0.2)))
    assert expired == grpc.StatusCode.DEADLINE_EXCEEDED
    missing = failure(lambda: unary("/lab.v1.Lab/Missing")(b""))
    assert missing == grpc.StatusCode.UNIMPLEMENTED

    # The test shortens the connection age, so these calls cross several GOAWAYs.
    end = time.monotonic() + 2
    while time.monotonic() < end:
        assert echo(message("ahoy")) == message("ahoy")
        time.sleep(0.005)


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as lab:
        check(lab)
    print("grpcio is content")
