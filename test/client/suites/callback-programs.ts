/** Programs written for node-zookeeper-client. Each runs on that package and on our entry, and must note the same. */
import { once } from "node:events";
import { createRequire } from "node:module";
import { expect } from "vitest";
import ours from "../../../src/callbacks/index.ts";
import { Op } from "../../../src/protocol/codes.ts";
import { until } from "../../support/until.ts";
import { ReplyPlan, startReplyDropper } from "../reply-dropper.ts";
import type { Scene, SceneTest } from "../scene.ts";

type Api = typeof ours;
type Client = ReturnType<Api["createClient"]>;
const theirs: Api = createRequire(import.meta.url)("node-zookeeper-client");
const bytes = (text: string) => Buffer.from(text);

/** What a program can see of a value. Zxids and times differ from run to run, so only their form is kept. */
function seen(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(seen);
  if (typeof value !== "object" || value === null || Buffer.isBuffer(value)) return value;
  if (value instanceof Error) {
    const error = value as InstanceType<Api["Exception"]>;
    return [error.getCode(), error.getName(), error.getPath(), error.message, String(error)];
  }
  const fields = Object.entries(value).filter(([key]) => key !== "specification" && key !== "chrootPath");
  const form = (field: unknown) => (Buffer.isBuffer(field) ? [field.length, field.some(Boolean)] : seen(field));
  return Object.fromEntries(fields.map(([key, field]) => [key, form(field)]));
}

class Run {
  readonly notes: unknown[] = [];
  readonly clients: Client[] = [];

  constructor(
    readonly api: Api,
    private readonly hosts: string,
    readonly plan: ReplyPlan,
  ) {}

  /** Made, and not yet told to connect. */
  client(options?: object): Client {
    const client = this.api.createClient(this.hosts, options);
    this.clients.push(client);
    return client;
  }

  async connected(options?: object): Promise<Client> {
    const client = this.client(options);
    client.connect();
    await once(client, "connected");
    return client;
  }

  noteStates(client: Client): void {
    client.on("state", (state) => this.notes.push(`state ${state}`));
    for (const name of ["connected", "disconnected", "expired"]) client.on(name, () => this.notes.push(name));
  }

  /** Calls the method, and notes what its callback gets. */
  call(target: object, method: string, ...values: unknown[]): Promise<unknown[]> {
    return new Promise((resolve) =>
      Reflect.get(target, method).call(target, ...values, (error: unknown, ...results: unknown[]) => {
        const given = results.slice(0, results.findLastIndex((result) => result !== undefined) + 1);
        this.notes.push([method, seen(error ?? null), ...given.map(seen)]);
        resolve(results);
      }),
    );
  }
}

const PROGRAMS: Record<string, (run: Run) => Promise<void>> = {
  async "constants and arguments"(run) {
    const { ACL, CreateMode, Event, Exception, Id, Permission, State } = run.api;
    const constants = (holder: object) => Object.entries(holder).filter(([key]) => key === key.toUpperCase());
    for (const holder of [ACL, CreateMode, Event, Exception, Id, Permission, State]) {
      run.notes.push(seen(Object.fromEntries(constants(holder))));
    }
    for (const [, code] of constants(Exception)) run.notes.push(seen(Exception.create(code, "/a")));
    const client = await run.connected();
    for (const path of ["", "a", "/a/", "/a//b", "/a/..", 5])
      expect(() => client.exists(path as string, () => {})).toThrow();
    expect(() => client.getData("/a", undefined as never)).toThrow();
    expect(() => client.setData("/a", "text" as never, () => {})).toThrow();
    expect(() => client.remove("/a", "1" as never, () => {})).toThrow();
    expect(() => client.create("/a", [], () => {})).toThrow();
  },

  async "nodes and their values"(run) {
    const { CreateMode, ACL } = run.api;
    const zk = await run.connected();
    await run.call(zk, "create", "/none");
    await run.call(zk, "create", "/empty", bytes(""));
    await run.call(zk, "create", "/a", CreateMode.PERSISTENT, bytes("é"), ACL.OPEN_ACL_UNSAFE);
    await run.call(zk, "create", "/a/n-", null, CreateMode.EPHEMERAL_SEQUENTIAL);
    await run.call(zk, "create", "/a/n-0000000000/x");
    await run.call(zk, "create", "/a");
    for (const path of ["/none", "/empty", "/a", "/a/n-0000000000", "/missing"]) {
      for (const method of ["getData", "exists", "getChildren"]) await run.call(zk, method, path);
    }
    await run.call(zk, "setData", "/a", bytes("1"));
    await run.call(zk, "setData", "/a", bytes("2"), 0);
    await run.call(zk, "setData", "/a", bytes("2"), 1);
    await run.call(zk, "remove", "/a");
    await run.call(zk, "remove", "/none", 5);
    await run.call(zk, "remove", "/none", 0);
    await run.call(zk, "mkdirp", "/a/b/c", bytes("each"));
    await run.call(zk, "getData", "/a/b");
    await run.call(zk, "listSubTreeBFS", "/a/b");
    await run.call(zk, "removeRecursive", "/a/b");
    await run.call(zk, "removeRecursive", "/a");
    await run.call(zk, "removeRecursive", "/a");
    await run.call(zk, "listSubTreeBFS", "/");
  },

  async transactions(run) {
    const zk = await run.connected();
    const made = zk.transaction().create("/t", bytes("0")).create("/t/n-", run.api.CreateMode.PERSISTENT_SEQUENTIAL);
    await run.call(made.setData("/t", bytes("1")).check("/t", 1).remove("/t/n-0000000000"), "commit");
    await run.call(zk.transaction().create("/u").check("/t", 7).remove("/t"), "commit");
    await run.call(zk, "getChildren", "/");
  },

  async "ACLs and logins"(run) {
    const { ACL, Id, Permission } = run.api;
    const [owner, stranger] = [await run.connected(), await run.connected()];
    owner.addAuthInfo("digest", bytes("ann:pw"));
    await run.call(owner, "create", "/s", ACL.CREATOR_ALL_ACL);
    await run.call(owner, "getACL", "/s");
    await run.call(stranger, "getData", "/s");
    await run.call(owner, "setACL", "/s", [new ACL(Permission.READ, new Id("world", "anyone"))], 0);
    await run.call(stranger, "getACL", "/s");
    await run.call(stranger, "create", "/bad", [new ACL(Permission.ALL, new Id("nonsense", ""))]);
    stranger.addAuthInfo("nonsense", bytes(""));
    await once(stranger, "authenticationFailed");
  },

  async watchers(run) {
    const zk = await run.connected();
    const watcher = (event: InstanceType<Api["Event"]>) => run.notes.push([String(event), seen(event)]);
    await run.call(zk, "getData", "/w", watcher);
    await run.call(zk, "exists", "/w", watcher);
    await run.call(zk, "create", "/w");
    for (let n = 0; n < 3; n++) await run.call(zk, "getData", "/w", watcher);
    await run.call(zk, "getChildren", "/w", watcher);
    await run.call(zk, "setData", "/w", bytes("1"));
    await run.call(zk, "create", "/w/c");
    await run.call(zk, "exists", "/w/c", watcher);
    await run.call(zk, "getChildren", "/w/c", watcher);
    await run.call(zk, "remove", "/w/c");
  },

  async "a session from first to last"(run) {
    const zk = run.client({ sessionTimeout: 20_000 });
    run.noteStates(zk);
    run.notes.push(String(zk.getState()), zk.getSessionId(), zk.getSessionPassword(), zk.options);
    const early = run.call(zk, "create", "/early", run.api.CreateMode.EPHEMERAL);
    zk.connect();
    await early;
    const [stat] = (await run.call(zk, "exists", "/early")) as [{ ephemeralOwner: Buffer }];
    run.notes.push(stat.ephemeralOwner.equals(zk.getSessionId()), zk.getSessionTimeout());
    const ticket = { sessionId: zk.getSessionId(), sessionPassword: zk.getSessionPassword() };
    zk.close();
    await once(zk, "disconnected");
    await run.call(zk, "exists", "/early");

    const late = run.client(ticket);
    run.noteStates(late);
    late.connect();
    await once(late, "disconnected");
  },

  async "lost replies"(run) {
    const [plain, retrying] = [await run.connected(), await run.connected({ retries: 1 })];
    let hasFired = false;
    await run.call(plain, "exists", "/later", () => (hasFired = true));
    const states: string[] = [];
    plain.on("state", (state) => states.push(String(state)));
    run.plan.lose((op) => op === Op.create);
    await run.call(plain, "create", "/lost");
    await until(() => states.length === 2);
    run.plan.lose((op) => op === Op.getData);
    await run.call(retrying, "getData", "/lost");
    await run.call(retrying, "create", "/later");
    await until(() => hasFired);
    run.notes.push(...states);
  },
};

async function notesOf(program: (run: Run) => Promise<void>, api: Api, scene: Scene, name: string): Promise<unknown[]> {
  const [server] = scene.ensemble.servers;
  const chroot = `${scene.chroot}-${name}`;
  await (await scene.client({}, `127.0.0.1:${server.port}`)).create(chroot);
  const plan = new ReplyPlan();
  const dropper = await startReplyDropper(server.port, plan);
  const run = new Run(api, `127.0.0.1:${dropper.port}${chroot}`, plan);
  try {
    await program(run);
    return [...run.notes];
  } finally {
    for (const client of run.clients) if (client.getState() === api.State.SYNC_CONNECTED) client.close();
    dropper.close();
  }
}

export function callbackPrograms(test: SceneTest): void {
  for (const [name, program] of Object.entries(PROGRAMS)) {
    test(`node-zookeeper-client and our entry agree on ${name}`, async (scene, expect) => {
      const [expected, actual] = await Promise.all([
        notesOf(program, theirs, scene, "theirs"),
        notesOf(program, ours, scene, "ours"),
      ]);
      expect(expected.length).toBeGreaterThan(2);
      expect(actual).toEqual(expected);
    });
  }
}
