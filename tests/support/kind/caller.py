"""Run in a worker's pod: makes the gRPC calls listed in its argument, and prints each answer."""

import asyncio
import base64
import json
import sys

import grpc
import msgspec

from mapreduce.protocol import channels

OWN = channels.TlsIdentity.read("/mapreduce/tls")


def dial(address, name, certificate):
    if certificate == "own":
        return channels.dial(address, OWN, name)
    if certificate == "plain":
        return channels.dial(address, None, name)
    credentials = grpc.ssl_channel_credentials(OWN.ca)
    return grpc.aio.secure_channel(address, credentials, [("grpc.ssl_target_name_override", name)])


async def answer(address, name, method, job, secret, messages, certificate="own"):
    async with dial(address, name, certificate) as channel:
        requests = map(base64.b64decode, messages)
        metadata = channels.request_metadata(job, secret)
        try:
            call = channel.stream_stream(method)(metadata=metadata, timeout=30)
            for request in requests:
                await call.write(request)
            await call.done_writing()
        except (grpc.RpcError, asyncio.InvalidStateError):
            pass  # The read gives the reason.
        try:
            return repr([msgspec.msgpack.decode(reply) async for reply in call])
        except grpc.aio.AioRpcError as error:
            return error.code().name


def clear_answer(call):
    """gRPC's client says INTERNAL, and not why, if a call is refused while it is writing."""
    for _ in range(20):
        if (found := asyncio.run(answer(**call))) != "INTERNAL":
            break
    return found


if __name__ == "__main__":
    calls = json.loads(sys.argv[1])
    print(json.dumps({case: clear_answer(call) for case, call in calls.items()}))
