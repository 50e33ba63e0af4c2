"""Keeps kazoo's recipes busy. "advance" waits until each has moved on; "finish" prints what happened, as JSON."""

import collections
import contextlib
import json
import sys
import threading
import time

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import ConnectionLoss, NoNodeError
from kazoo.retry import KazooRetry

steps = collections.Counter(lock=0, election=0, queue=0, data_watch=0, children_watch=0)
faults = []
stopping = threading.Event()
clients, threads = [], []


def connect():
    patient = lambda: KazooRetry(max_tries=-1, delay=0.02, max_delay=0.2)
    client = KazooClient(sys.argv[1], timeout=30, connection_retry=patient(), command_retry=patient())
    client.start(60)
    client.add_listener(lambda state: faults.append("lost a session") if state == KazooState.LOST else None)
    clients.append(client)
    return client


def repeat(step):
    def loop():
        while not stopping.wait(0.005):
            try:
                step()
            except ConnectionLoss:
                pass
            except Exception as error:
                faults.append(repr(error))

    threads.append(threading.Thread(target=loop, daemon=True))
    threads[-1].start()


def wait_until(condition):
    deadline = time.monotonic() + 45
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"stuck at {steps} with {faults}")
        time.sleep(0.01)


alone = {name: threading.Lock() for name in ("lock", "election")}


def count_alone(client, name):
    """What the holder of a lock or an office does: it must be the only one, and see its predecessor's write."""
    if not alone[name].acquire(blocking=False):
        return faults.append(f"two holders of the {name}")
    client.retry(client.sync, f"/{name}-count")
    seen = int(client.retry(client.get, f"/{name}-count")[0])
    if seen != steps[name]:
        faults.append(f"{name} count is {seen}, not {steps[name]}")
    client.retry(client.set, f"/{name}-count", b"%d" % (seen + 1))
    steps[name] += 1
    alone[name].release()


def contend(client):
    lock, election = client.Lock("/lock"), client.Election("/election")

    def hold():
        with lock:
            count_alone(client, "lock")

    repeat(hold)
    repeat(lambda: election.run(count_alone, client, "election"))


main = connect()
for name in alone:
    main.create(f"/{name}-count", b"0")
for path in ("/members", "/queue/entries", "/queue/taken"):
    main.ensure_path(path)

offered, accepted, taken = 0, set(), []
producer, consumer = main.LockingQueue("/queue"), connect().LockingQueue("/queue")


def take_or_let_go(entry, take=consumer._take):
    """If only the reply to its claim was lost, kazoo leaves the entry locked for as long as the session lives.

    controls.test.ts shows that on Apache ZooKeeper.
    """
    try:
        return take(entry)
    except ConnectionLoss:
        with contextlib.suppress(NoNodeError):
            consumer.client.retry(consumer.client.delete, f"/queue/taken/{entry}")


consumer._take = take_or_let_go


def produce():
    global offered
    if len(accepted) - len(taken) < 10:
        offered += 1
        producer.put(b"%d" % offered)
        accepted.add(offered)


def consume():
    item = consumer.client.retry(consumer.get, 0.1)
    if item is not None:
        taken.append(int(item))
        steps["queue"] += 1
        try:
            consumer.consume()
        except ConnectionLoss:
            # If only the reply was lost, kazoo looks for the item for ever.
            with contextlib.suppress(NoNodeError):
                consumer.client.retry(consumer.consume)
            consumer.processing_element = None


watched = {}


def note(name, value):
    watched[name] = value
    steps[name] += 1


def change_members():
    main.create("/members/m-", ephemeral=True, sequence=True)
    for name in sorted(main.get_children("/members"))[:-3]:
        main.delete(f"/members/{name}")


watcher = connect()
watcher.DataWatch("/lock-count", lambda data, stat: note("data_watch", data))
watcher.ChildrenWatch("/members", lambda names: note("children_watch", sorted(names)))
for _ in range(3):
    contend(connect())
for step in (produce, consume, change_members):
    repeat(step)

while sys.stdin.readline().strip() == "advance":
    goal = {name: count + 10 for name, count in steps.items()}
    wait_until(lambda: all(steps[name] >= count for name, count in goal.items()))
    print("advanced", flush=True)

stopping.set()
wait_until(lambda: not any(thread.is_alive() for thread in threads))
wait_until(lambda: consume() or len(consumer) == 0)
wait_until(lambda: watched["data_watch"] == b"%d" % steps["lock"])
wait_until(lambda: watched["children_watch"] == sorted(main.get_children("/members")))
faults += [f"queue item {item} was lost" for item in accepted - set(taken)]
print(json.dumps({"faults": faults}), flush=True)
