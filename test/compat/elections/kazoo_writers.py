"""Eight kazoo clients that write. witnesses.ts describes what they report."""
import json
import logging
import sys
import threading
import time

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import KazooException

CLIENTS, IN_FLIGHT = 8, 8
logging.disable(logging.CRITICAL)


class Writer(threading.Thread):
    def __init__(self, host):
        super().__init__(daemon=True)
        self.rounds = self.version = 0
        self.reset()
        self.zk = KazooClient(host, timeout=30)
        self.zk.add_listener(self.state_changed)
        self.zk.start()
        self.path = self.zk.create("/writer-", ephemeral=True, sequence=True)
        self.start()

    def reset(self):
        self.dropped = self.errors = self.skipped = self.gap = 0

    def state_changed(self, state):
        if state != KazooState.CONNECTED:
            self.dropped = 1

    def run(self):
        acknowledged_at = time.monotonic()
        while True:
            errors = self.errors
            for write in [self.zk.set_async(self.path, b"x") for _ in range(IN_FLIGHT)]:
                try:
                    version = write.get().version
                except KazooException:
                    self.errors += 1
                    continue
                self.skipped += version != self.version + 1
                self.version = version
                self.gap = max(self.gap, time.monotonic() - acknowledged_at)
                acknowledged_at = time.monotonic()
            self.rounds += self.errors == errors
            time.sleep(0.01)


hosts = sys.argv[1].split(",")
writers = [Writer(hosts[index % len(hosts)]) for index in range(CLIENTS)]
for _ in sys.stdin:
    for writer in writers:
        goal = writer.rounds + 2
        while writer.rounds < goal:
            time.sleep(0.01)
    report = {key: sum(getattr(writer, key) for writer in writers) for key in ("dropped", "errors", "skipped")}
    print(json.dumps({**report, "gapMs": round(1000 * max(writer.gap for writer in writers))}), flush=True)
    for writer in writers:
        writer.reset()
