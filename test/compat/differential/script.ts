import { createHash } from "node:crypto";
import { inspect } from "node:util";
import { AddWatchMode, MAX_TTL_MS, WatcherType } from "../../../src/protocol/codes.ts";
import { type Acl, OPEN_ACL } from "../../../src/protocol/records.ts";
import { Random } from "../../support/random.ts";
import * as requests from "../../support/requests.ts";

export type Call = requests.Request & { label: string };

/** What one session does next, while the others are idle. */
export type Step = { session: number } & (
  | { kind: "pipeline"; calls: Call[] }
  /** The server hangs up after this call, and the session is resumed. */
  | { kind: "fatal"; call: Call }
  /** Moves the session, and restores watches as of `missed` transactions ago. */
  | { kind: "resume"; missed: number; watches: requests.WatchLists }
  | { kind: "close" }
);

/** On 3.8 one kind of watch replaces another on the same path, so there each session keeps to one kind. */
const WATCH_STYLES = ["one-shot", "one-shot", "persistent", "recursive"] as const;
export const SESSIONS = WATCH_STYLES.length;

const digestOf = (name: string) => `${name}:${createHash("sha1").update(`${name}:secret`).digest("base64")}`;
export const SUPER_DIGEST = digestOf("super");

const GOOD_IDS = ["world:anyone", "auth:", "auth:whoever", "ip:127.0.0.1", "ip:127.0.0.0/8", "ip:192.0.2.0/24"];
GOOD_IDS.push(`digest:${digestOf("ann")}`, `digest:${digestOf("bob")}`);
const BAD_IDS = [
  "world:somebody",
  "nosuch:x",
  "digest:ann",
  "digest:a:b:c",
  "ip:localhost",
  "ip:1.2.3.4/33",
  "ip:1.2.3",
];
const ODD_ENDINGS = ["/", "//a", "/.", "/..", "/./a", "/a/../b", "/a\0", "/\u0001", "/\u007f", "/\ue000", "/\ufff0"];
ODD_ENDINGS.push("/😀", "/é", "/e\u0301", "/...", "/.a", "/a b", "/\u00a0", "/\ud7ff", "/\uf900");
const ODD_PATHS = [null, "", "a", "a/b", "//", " /a", "/zookeeper/", "/nowhere/a"];
const SYSTEM_PATHS = ["/", "/zookeeper", "/zookeeper/quota"];

const factories = { ...requests };
type Factories = typeof factories;

function call<Name extends keyof Factories>(name: Name, ...args: Parameters<Factories[Name]>): Call {
  const request = (factories[name] as (...args: unknown[]) => requests.Request)(...args);
  const shown = args.map((arg) =>
    inspect(arg, { depth: 4, breakLength: Infinity, compact: true, maxStringLength: 60 }),
  );
  return { ...request, label: `${name}(${shown.join(", ")})` };
}

function joined(name: "multi" | "multiRead", parts: Call[]): Call {
  return { ...factories[name](parts), label: `${name}[${parts.map((part) => part.label).join("; ")}]` };
}

/**
 * A random sequence of requests that depends on its seed alone. Unless the oracle is `modern` (3.9), it leaves out
 * the cases in which 3.8 differs; test/protocol asserts 3.9's values for each of them.
 */
export class Script {
  private readonly random: Random;
  private readonly top: string;
  private session = 0;

  constructor(
    seed: number,
    private readonly modern: boolean,
  ) {
    this.random = new Random(seed);
    this.top = `/seed-${seed}`;
  }

  steps(count: number): Step[] {
    const roots = [this.top, `${this.top}/open`, `${this.top}/guarded`].map((path) => call("create", path));
    return [{ kind: "pipeline", session: 0, calls: roots }, ...Array.from({ length: count }, () => this.step())];
  }

  private step(): Step {
    const { random } = this;
    const session = random.below(SESSIONS);
    this.session = session;
    const pipeline = (calls: Call[]): Step => ({ kind: "pipeline", session, calls });
    const login = () => random.pick(["ann:secret", "bob:secret", "ann:wrong", "ann:secret", "nocolon", "super:secret"]);
    const fatal = () => random.pick([call("addAuth", "nosuch", "x"), { ...requests.request(77), label: "opcode 77" }]);
    return random.weighted<Step>(
      [20, () => pipeline([this.anyCall()])],
      [30, () => pipeline(random.some(24, () => this.anyCall()))],
      // Last, since ZooKeeper checks the writes that follow against the old ACL until the new one has committed.
      [30, () => pipeline([...random.some(12, () => this.anyCall()), this.setAcl()])],
      // Alone, since its reply may overtake others.
      [7, () => pipeline([random.chance(90) ? call("addAuth", "digest", login()) : call("addAuth", "ip", "")])],
      [4, () => ({ kind: "resume", session, missed: random.below(40), watches: this.watchLists() })],
      [2, () => ({ kind: "close", session })],
      [1, () => ({ kind: "fatal", session, call: fatal() })],
    );
  }

  private anyCall(): Call {
    const { random } = this;
    return random.weighted(
      [30, () => this.write(false)],
      [30, () => this.read()],
      [10, () => this.watchCall()],
      [
        10,
        () =>
          joined(
            "multi",
            random.some(4, () => this.multiPart()),
          ),
      ],
      [
        3,
        () =>
          joined(
            "multiRead",
            random.some(4, () => this.multiReadPart()),
          ),
      ],
      [3, () => this.malformed()],
      [1, () => call("reconfig", { leaving: "3" })],
    );
  }

  private write(inMulti: boolean): Call {
    const { random } = this;
    const path = inMulti ? this.multiPath() : this.path();
    const acl = this.acl(path) ?? (inMulti ? [] : null);
    const plain = random.pick([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3]);
    const flags = random.chance(4) && !inMulti ? random.pick([5, 6, 7, -1]) : plain;
    const ttl = random.pick([3_600_000, 3_600_000, 3_600_000, MAX_TTL_MS, MAX_TTL_MS + 1, 0, -1]);
    return random.weighted(
      [6, () => call("create", path, this.data(), { flags, acl })],
      [this.modern || !inMulti ? 4 : 0, () => call("create2", path, this.data(), { flags, acl })],
      [1, () => call("createContainer", path, this.data(), { acl })],
      [1, () => call("createTTL", path, this.data(), ttl, { flags: random.pick([5, 5, 6]), acl })],
      [7, () => call("remove", random.chance(3) ? random.pick(SYSTEM_PATHS) : path, this.version())],
      [6, () => call("setData", path, this.data(), this.version())],
    );
  }

  private setAcl(): Call {
    const path = this.path();
    return call("setAcl", path, this.random.chance(30) ? OPEN_ACL : this.acl(path), this.version());
  }

  private multiPart(): Call {
    const { random } = this;
    return random.weighted(
      [15, () => this.write(true)],
      [10, () => call("setData", `${this.top}/${random.pick(["open", "guarded"])}`, this.data())],
      [3, () => call("create", `${this.node()}/s-`, this.data(), { flags: random.pick([2, 3]) })],
      [6, () => call("check", this.multiPath(), this.version())],
    );
  }

  private multiReadPart(): Call {
    return call(this.random.pick(["getData", "getChildren"] as const), this.path(), this.random.chance(50));
  }

  private read(): Call {
    const { random } = this;
    const path = random.chance(5) ? random.pick(SYSTEM_PATHS) : this.path();
    const watch = this.watches("one-shot") && random.chance(60);
    // 3.8 lets anyone ask whether a node exists.
    const readable = this.modern || !this.isGuarded(path) ? path : this.node("open");
    return random.weighted(
      [5, () => call("exists", readable, watch)],
      [5, () => call("getData", path, watch)],
      [3, () => call("getChildren", path, watch)],
      [3, () => call("getChildren2", path, watch)],
      [3, () => call("getAcl", path)],
      // Asked about "", ZooKeeper counts the root among its own descendants.
      [2, () => call("getAllChildrenNumber", path === "" ? "/" : path)],
      [2, () => call("getEphemerals", path)],
      // It garbles what lies above U+FFFF when it echoes it.
      [1, () => call("sync", path?.replace("😀", "") ?? null)],
      [1, () => call("whoAmI")],
    );
  }

  private watchCall(): Call {
    const { random } = this;
    const oneShot = this.watches("one-shot");
    const types = this.modern ? Object.values(WatcherType) : oneShot ? [1, 2, 3] : [WatcherType.any];
    // On 3.8 checkWatches also counts the watches of other sessions, so it gets a path that only this one uses.
    const own = `${this.top}/open/only-${this.session}`;
    const path = random.chance(25) ? own : this.node();
    return random.weighted(
      [this.watches("persistent") ? 2 : 0, () => call("addWatch", path, AddWatchMode.persistent)],
      [this.watches("recursive") ? 2 : 0, () => call("addWatch", path, AddWatchMode.recursive)],
      [oneShot ? 1 : 0, () => call("exists", own, true)],
      [3, () => call("removeWatches", path, random.pick(types))],
      [2, () => call("checkWatches", this.modern ? path : own, random.pick(types))],
    );
  }

  private watchLists(): requests.WatchLists {
    // 3.8 reports missed changes whatever the ACL.
    const node = () => (this.modern ? this.node() : this.node("open"));
    const paths = (style: (typeof WATCH_STYLES)[number]) =>
      this.watches(style) ? this.random.some(4, node) : undefined;
    const [data, exists, children] = [paths("one-shot"), paths("one-shot"), paths("one-shot")];
    return { data, exists, children, persistent: paths("persistent"), recursive: paths("recursive") };
  }

  private malformed(): Call {
    const { random } = this;
    // 3.9.5 logs a write that does not decode under the previous zxid, which is no behaviour to match.
    const whole = this.modern ? this.read() : random.pick([this.read(), this.write(false)]);
    const length = random.below(whole.body.length + 1);
    const longer = Buffer.concat([whole.body, random.bytes(7)]);
    return random.weighted<Call>(
      [5, () => ({ ...whole, body: whole.body.subarray(0, length), label: `${whole.label} cut to ${length} bytes` })],
      [2, () => ({ ...whole, body: longer, label: `${whole.label} with surplus bytes` })],
      [1, () => joined("multi", [this.multiPart(), this.setAcl()])],
      [1, () => joined("multiRead", [this.multiReadPart(), call("remove", this.node())])],
      [1, () => call("addWatch", this.node(), 2)],
      [1, () => call("removeWatches", this.node(), random.pick([0, 6]))],
    );
  }

  private watches(style: (typeof WATCH_STYLES)[number]): boolean {
    return this.modern || WATCH_STYLES[this.session] === style;
  }

  /** One of a few dozen paths, so that requests meet. */
  private node(area = this.random.pick(["open", "guarded"])): string {
    const depth = this.random.pick([0, 1, 1, 1, 1, 2, 2, 2, 3]);
    const names = Array.from({ length: depth }, () => this.random.pick(["a", "a", "b", "b", "ab", "a0000000002"]));
    return [this.top, area, ...names].join("/");
  }

  private path(): string | null {
    const { random } = this;
    return random.weighted(
      [45, () => this.node()],
      [4, () => this.node() + random.pick(ODD_ENDINGS)],
      [1, () => random.pick(ODD_PATHS)],
    );
  }

  /** A null path or ACL in a multi, or unknown flags, can stall a ZooKeeper ensemble. */
  private multiPath(): string {
    return this.path() ?? "";
  }

  private isGuarded(path: string | null): boolean {
    return path?.startsWith(`${this.top}/guarded/`) ?? false;
  }

  /** Only nodes below "guarded" are ever closed to anyone. */
  private acl(path: string | null): readonly Acl[] | null {
    const { random } = this;
    if (random.chance(60)) return OPEN_ACL;
    if (random.chance(5)) return random.pick([null, []]);
    const entry = (): Acl => {
      const text = random.pick(random.chance(7) ? BAD_IDS : [...GOOD_IDS, ...(this.modern ? ["ip:::1"] : [])]);
      const colon = text.indexOf(":");
      const perms = random.chance(40) ? 31 : random.below(64);
      return { perms, scheme: text.slice(0, colon), id: text.slice(colon + 1) };
    };
    const entries = [entry(), ...random.some(2, entry)];
    if (random.chance(15)) entries.push(entries[0]);
    return this.isGuarded(path) ? entries : [...entries, ...OPEN_ACL];
  }

  private data(): Buffer | null {
    return this.random.chance(10) ? null : this.random.bytes(this.random.pick([0, 1, 5, 5, 30, 200, 3000]));
  }

  private version(): number {
    return this.random.pick([-1, -1, -1, -1, -1, -1, 0, 0, 1, 2, -2]);
  }
}
