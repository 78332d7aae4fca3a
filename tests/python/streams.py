"""Uses one grpcio channel as real clients do, and fails if `lab` drops or starves a call.

The arguments are a scenario's name, `lab`'s address and its process id.
"""

import os
import queue
import signal
import sys
import time
from collections.abc import Callable, Iterator

import grpc

PATIENCE = 30.0


def varint(number: int) -> bytes:
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(high) if high else bytes([low])


def message(text: bytes, ms: int = 0) -> bytes:
    """Encodes a `lab.v1.Message`."""
    pause = b"\x10" + varint(ms) if ms else b""
    return b"\x0a" + varint(len(text)) + text + pause


class Lab:
    """The methods of one channel, which take and return bytes."""

    def __init__(self, address: str, compression: grpc.Compression | None) -> None:
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            # Or grpcio itself would buffer gigabytes for the streams that are not read.
            ("grpc.http2.bdp_probe", 0),
        ]
        self.channel = grpc.insecure_channel(address, options, compression)
        self.echo = self.unary("/lab.v1.Lab/Echo")
        self.health = self.unary("/grpc.health.v1.Health/Check")
        self.repeat: grpc.UnaryStreamMultiCallable[bytes, bytes]
        self.repeat = self.channel.unary_stream("/lab.v1.Lab/Repeat")
        self.collect: grpc.StreamUnaryMultiCallable[bytes, bytes]
        self.collect = self.channel.stream_unary("/lab.v1.Lab/Collect")
        self.chat: grpc.StreamStreamMultiCallable[bytes, bytes]
        self.chat = self.channel.stream_stream("/lab.v1.Lab/Chat")

    def unary(self, path: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
        return self.channel.unary_unary(path)

    def assert_serves(self) -> None:
        request = message(b"ahoy" * 10_000)
        assert self.echo(request, timeout=PATIENCE) == request
        assert self.health(b"", timeout=PATIENCE) == b"\x08\x01"


def failure(call: Callable[[], object]) -> grpc.StatusCode | None:
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    return None


def pause(address: str, pid: int) -> None:
    """Only the calls that expire during a pause fail."""
    lab = Lab(address, None)
    long_calls = [lab.repeat(message(b"again", 100)) for _ in range(10)]
    assert all(next(call) for call in long_calls)
    for seconds in (0.3, 4.0):
        os.kill(pid, signal.SIGSTOP)
        calls = []
        for _ in range(int(200 * seconds)):
            calls.append(lab.echo.future(message(b"ahoy"), timeout=0.1))
            time.sleep(0.005)
        os.kill(pid, signal.SIGCONT)
        codes = {failure(call.result) for call in calls}
        assert grpc.StatusCode.DEADLINE_EXCEEDED in codes
        assert codes <= {None, grpc.StatusCode.DEADLINE_EXCEEDED}, codes
        lab.assert_serves()
    for call in long_calls:
        assert all(next(call) for _ in range(15))


def stuck_streams(address: str, _: int) -> None:
    """Streams whose client does not read leave the channel usable."""
    lab = Lab(address, None)
    sent: queue.Queue[None] = queue.Queue()

    def endless() -> Iterator[bytes]:
        while True:
            sent.put(None)
            yield message(b"x" * 60_000)

    calls = [lab.chat(endless()) for _ in range(20)]
    try:
        while True:
            sent.get(timeout=1)
    except queue.Empty:
        lab.assert_serves()
    assert all(next(call) for call in calls)


def small_messages(address: str, _: int) -> None:
    """Thousands of small messages all arrive, however slowly they are read."""
    lab = Lab(address, None)
    for count, ms in ((5000, 0), (6000, 1)):
        parts = (message(b"0123456789", ms) for _ in range(count))
        assert lab.collect(parts) == message(b"0123456789" * count)


def many_streams(address: str, _: int) -> None:
    """A call does not wait behind a thousand open streams."""
    lab = Lab(address, None)
    waves = []
    # All at once, they would overload a reactor that is short of CPU.
    for _ in range(10):
        waves.append([lab.repeat(message(b"again", 100_000)) for _ in range(100)])
        assert all(next(call) for call in waves[-1])
    lab.assert_serves()


def compression(address: str, _: int) -> None:
    """A channel that compresses every call works, within the limit on size."""
    for algorithm in (grpc.Compression.Gzip, grpc.Compression.Deflate):
        lab = Lab(address, algorithm)
        lab.assert_serves()
        # grpcio leaves a message as it is if compressing would not shorten it.
        parts = [message(text) for text in (b"a", b"b" * 300_000, b"c", b"d" * 900)]
        assert list(lab.chat(iter(parts))) == parts
        bomb = lab.echo.future(message(b"0" * 200_000_000))
        assert failure(bomb.result) == grpc.StatusCode.RESOURCE_EXHAUSTED
        lab.assert_serves()


def many_fields(address: str, _: int) -> None:
    """Calls of a few kilobytes each, that decode to many megabytes, are served or refused."""
    labs = [Lab(address, grpc.Compression.Gzip) for _ in range(4)]
    greets = [lab.unary("/lab.v1.Lab/Greet") for lab in labs]
    name, tag, unknown = b"\x0a\x03Ada", b"\x22\x01a", b"\x28\x01"
    numbered = b"".join(varint(number << 3) + b"\x01" for number in range(5, 800_000))

    def outcomes(request: bytes) -> set[grpc.StatusCode | None]:
        calls = [greet.future(name + request) for greet in greets]
        return {failure(call.result) for call in calls}

    for request in (tag * 1_300_000, unknown * 2_000_000):
        assert outcomes(request) == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    refusals = {grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.UNAVAILABLE}
    for request in (tag * 1_000_000, tag * 600_000, numbered):
        assert outcomes(request) <= refusals | {None}
    # Small calls are served while large ones take all the room that they may.
    large = [greet.future(name + tag * 750_000) for greet in greets[1:] * 3]
    while not all(call.done() for call in large):
        assert greets[0](name) == name
    # What the last call freed is not held against the next.
    for greet in greets * 2:
        assert greet(name + tag * 800_000) == name + tag * 800_000


def unread_streams(address: str, _: int) -> None:
    """3,000 streams that nobody reads are each started or refused."""
    labs = [Lab(address, None) for _ in range(4)]
    request = message(b"x" * 30_000)
    calls = [labs[number % 4].repeat(request) for number in range(3000)]
    codes = {failure(call.__next__) for call in calls}
    assert None in codes
    assert codes <= {None, grpc.StatusCode.UNAVAILABLE}, codes
    Lab(address, None).assert_serves()


def large_calls(address: str, _: int) -> None:
    """300 calls of 1 MB at once on one channel are all served."""
    lab, request = Lab(address, None), message(b"x" * 1_000_000)
    calls = [lab.echo.future(request) for _ in range(300)]
    assert all(call.result() == request for call in calls)


SCENARIOS = (
    large_calls,
    pause,
    stuck_streams,
    small_messages,
    many_streams,
    compression,
    many_fields,
    unread_streams,
)

if __name__ == "__main__":
    scenario = next(each for each in SCENARIOS if each.__name__ == sys.argv[1])
    scenario(sys.argv[2], int(sys.argv[3]))
    print("grpcio is content", flush=True)
    # Threads that feed stuck streams would keep the interpreter alive.
    os._exit(0)
