"""For each line "recipe path patterns...": prints whether that lock is free, and releases it at the next line."""

import sys

from kazoo.client import KazooClient

client = KazooClient(sys.argv[1])
client.start(60)
for line in sys.stdin:
    recipe, path, *patterns = line.split()
    lock = getattr(client, recipe)(path, extra_lock_patterns=patterns)
    print("held" if lock.acquire(blocking=False) else "refused", flush=True)
    sys.stdin.readline()
    lock.release()
    print("released", flush=True)
