/** Checks each call of the page, and passes it to whatever answers it. */

import type { ConnectionOptions } from "node:tls";
import { askControl } from "../client/control.ts";
import type { Client } from "../client/index.ts";
import { ChangeLog } from "./change-log.ts";
import { Counting, findSessions } from "./clients.ts";
import { Refusal } from "./guards.ts";
import { historyOf, pastValue } from "./history.ts";
import { Link } from "./link.ts";
import type { Api, Input, UndoPlan } from "./messages.ts";
import * as nodes from "./nodes.ts";
import { countSubtree, Removals } from "./removal.ts";
import { search } from "./search.ts";
import { listSessions } from "./sessions.ts";
import { Surveyor } from "./surveyor.ts";

/** Undoing takes a server's files, which the console itself never reads. */
export interface Undoer {
  plan(input: Input<"planUndo">, pageLeft: AbortSignal): Promise<UndoPlan>;
  run(input: Input<"runUndo">): Promise<null>;
  close(): void;
}

export interface Target {
  /** A connect string. */
  readonly servers: string;
  connect(): Promise<Client>;
  /** For the four-letter words. */
  readonly tls?: ConnectionOptions;
  readonly readOnly?: boolean;
  readonly undoer?: Undoer;
}

type Check = (value: unknown) => boolean;

interface Call<Name extends keyof Api> {
  readonly fields: { readonly [Field in keyof Input<Name>]: Check };
  readonly writes?: true;
  run(input: Input<Name>, signal: AbortSignal): ReturnType<Api[Name]> | Promise<ReturnType<Api[Name]>>;
}

const text: Check = (value) => typeof value === "string";
const flag: Check = (value) => typeof value === "boolean";
const texts: Check = (value) => Array.isArray(value) && value.every(text);
const base64: Check = (value) => typeof value === "string" && Buffer.from(value, "base64").toString("base64") === value;
/** -1 would match any version. */
const version: Check = (value) => Number.isInteger(value) && value !== -1;
const zxid: Check = (value) => typeof value === "string" && /^0x[\da-f]{1,16}$/.test(value);
const acl: Check = (value) =>
  Array.isArray(value) &&
  value.every((entry) => texts([entry?.scheme, entry?.id, entry?.password ?? ""]) && Number.isInteger(entry.perms));
const path = text;
const seen = { path, version, czxid: zxid };

export class Calls {
  private readonly link: Link;
  private readonly table: { readonly [Name in keyof Api]: Call<Name> };

  constructor(private readonly target: Target) {
    const { servers, tls, readOnly = false } = target;
    const log = new ChangeLog();
    const link = new Link(target.connect, (zk) => void log.follow(zk));
    const surveyor = new Surveyor(servers, tls, link);
    const removals = new Removals();
    const counting = new Counting();
    const connected =
      <In, Out>(work: (zk: Client, input: In, signal: AbortSignal) => Promise<Out>) =>
      (input: In, signal: AbortSignal) =>
        link.use((zk) => work(zk, input, signal));
    const canUndo = !readOnly && target.undoer !== undefined;
    const undoer = (): Undoer => {
      if (!target.undoer) throw new Refusal(409, "This console was started without --log.");
      return target.undoer;
    };
    this.link = link;
    this.table = {
      pulse: {
        fields: { after: text },
        run: ({ after }) => ({ servers, readOnly, canUndo, ...link.status(), ...log.since(after) }),
      },
      survey: { fields: {}, run: () => surveyor.survey() },
      sessions: { fields: {}, run: async () => listSessions(await surveyor.survey(), tls, link.client) },
      stats: { fields: { paths: texts }, run: connected(nodes.stats) },
      children: { fields: { path }, run: connected(nodes.children) },
      node: { fields: { path }, run: connected(nodes.details) },
      countSubtree: { fields: { path }, run: connected(countSubtree) },
      usage: { fields: { path, sort: (value) => value === "bytes" || value === "nodes" }, run: connected(nodes.usage) },
      history: { fields: { path }, run: connected(historyOf) },
      pastValue: { fields: { path, before: zxid }, run: connected(pastValue) },
      planUndo: {
        fields: { path, before: (value) => value === undefined || zxid(value), onlyMissing: flag, acls: flag },
        writes: true,
        run: (input, signal) => undoer().plan(input, signal),
      },
      runUndo: { fields: { id: text }, writes: true, run: (input) => link.use(() => undoer().run(input)) },
      search: { fields: { text }, run: connected(search) },
      create: {
        fields: { path, base64, sequential: flag, inheritAcl: flag },
        writes: true,
        run: connected(nodes.create),
      },
      save: { fields: { ...seen, base64 }, writes: true, run: connected(nodes.save) },
      setAcl: { fields: { ...seen, acl }, writes: true, run: connected(nodes.setAcl) },
      remove: { fields: seen, writes: true, run: connected(nodes.remove) },
      removeSubtree: {
        fields: { ...seen, id: text, countedAt: zxid, withNewcomers: flag },
        writes: true,
        run: (input, signal) => link.use((zk) => removals.run(zk, input, signal)),
      },
      removalProgress: { fields: { id: text, stop: flag }, run: (input) => removals.progress(input) },
      top: { fields: { sort: text }, run: connected((zk, { sort }) => counting.top(zk, sort)) },
      findSessions: { fields: { text }, run: connected(findSessions) },
      limits: { fields: {}, run: connected((zk) => askControl(zk, "limits", {})) },
      kill: {
        fields: { session: text, now: flag },
        writes: true,
        run: connected((zk, { session, now }) => askControl(zk, "kill", { sessions: [session], now })),
      },
      limit: {
        fields: { target: text, rate: Number.isInteger, seconds: Number.isInteger },
        writes: true,
        run: connected((zk, { target, rate, seconds }) =>
          askControl(zk, "limit", { target, rate, seconds: seconds || undefined }),
        ),
      },
      lift: {
        fields: { target: text },
        writes: true,
        run: connected((zk, { target }) => askControl(zk, "lift", { target })),
      },
    };
  }

  async answer<Name extends keyof Api>(
    name: string,
    input: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<unknown> {
    if (!Object.hasOwn(this.table, name)) throw new Refusal(404, "There is no such call.");
    const call: Call<Name> = this.table[name as Name];
    if (call.writes && this.target.readOnly) throw new Refusal(403, "This console was started with --read-only.");
    for (const [field, isValid] of Object.entries<Check>(call.fields)) {
      if (!isValid(input[field])) throw new Refusal(400, `The request's "${field}" is missing or wrong.`);
    }
    return call.run(input as Input<Name>, signal);
  }

  close(): Promise<void> {
    this.target.undoer?.close();
    return this.link.close();
  }
}
