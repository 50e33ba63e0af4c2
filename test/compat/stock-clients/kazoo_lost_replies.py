"""For each line "call path": makes that call on the LockingQueue there, and prints its result or its error."""

import functools
import sys

from kazoo.client import KazooClient

client = KazooClient(sys.argv[1], timeout=30)
client.start(60)
queue_at = functools.cache(client.LockingQueue)
arguments = {"put": [b"job"], "get": [0.1], "consume": []}
for line in sys.stdin:
    call, path = line.split()
    client.retry(client.exists, "/")
    try:
        print("gave", getattr(queue_at(path), call)(*arguments[call]), flush=True)
    except Exception as error:
        print("raised", type(error).__name__, flush=True)
