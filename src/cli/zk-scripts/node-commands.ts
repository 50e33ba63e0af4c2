/** zkCli.sh's commands for znodes, watches, logins and members. */
import { ignore, NoNodeError } from "../../client/errors.ts";
import type { Client, Stat } from "../../client/index.ts";
import { unwatched } from "../../client/requests.ts";
import type { WatchListener } from "../../client/watches.ts";
import { fileEntries } from "../../config/entries.ts";
import { formatAddress, parseMembership } from "../../contracts/membership-text.ts";
import { Op } from "../../protocol/codes.ts";
import { childPath } from "../../protocol/paths.ts";
import { FULL_VERSION } from "../../protocol/version.ts";
import { parseAcl, showOrSetAcl } from "../client/acls.ts";
import { type Call, type Command, numberOf } from "./command.ts";
import { hexTable, print, printAcl, printList, printStat, remark } from "./output.ts";

const WATCH_TYPES = { c: "children", d: "data", p: "persistent", r: "recursive" } as const;

/** Before 3.5, any word after the path asked for a watch. */
const watchOf = ({ flags, args, onEvent }: Call) => ({ watch: "w" in flags || args.length > 1 ? onEvent : undefined });

function statIfAsked({ flags }: Call, stat: Stat): void {
  if ("s" in flags) printStat(stat);
}

export const NODE_COMMANDS: Readonly<Record<string, Command>> = {
  create: {
    usage: "[-s] [-e] [-c] [-t ttl] path [data] [acl]",
    async run({ zk, args: [path, data = null, acl], flags }) {
      const kind = { sequential: "s" in flags, ephemeral: "e" in flags, container: "c" in flags };
      const options = { ...kind, ttl: numberOf(flags.t), acl: acl === undefined ? undefined : parseAcl(acl) };
      remark(`Created ${await zk.create(path, data, options)}`);
    },
  },
  ls: {
    usage: "[-s] [-w] [-R] path",
    async run(call) {
      const [path] = call.args;
      const { children, stat } = await call.zk.getChildren2(path, watchOf(call));
      if ("R" in call.flags) return printSubtree(call.zk, path, watchOf(call));
      printList(children);
      statIfAsked(call, stat);
    },
  },
  get: {
    usage: "[-s] [-w] [-b] [-x] path",
    async run(call) {
      const { zk, args, flags } = call;
      const { data, stat } = await zk.getData(args[0], watchOf(call));
      const shown = data.length === 0 && (await hasNullValue(zk, args[0])) ? Buffer.from("null") : data;
      print("x" in flags ? hexTable(shown) : shown.toString("b" in flags ? "base64" : "utf8"));
      statIfAsked(call, stat);
    },
  },
  set: {
    usage: "[-s] [-v version] [-b] path data",
    async run(call) {
      const { zk, args, flags } = call;
      // Unlike Buffer.from, atob refuses what is not base64.
      const data = "b" in flags ? Buffer.from(atob(args[1]), "latin1") : args[1];
      statIfAsked(call, await zk.setData(args[0], data, { version: numberOf(flags.v) }));
    },
  },
  stat: {
    usage: "[-w] path",
    async run(call) {
      const stat = await call.zk.exists(call.args[0], watchOf(call));
      if (!stat) throw new NoNodeError({ path: call.args[0] });
      printStat(stat);
    },
  },
  delete: {
    usage: "[-v version] path",
    run: ({ zk, args, flags }) => zk.delete(args[0], { version: numberOf(flags.v ?? args[1]) }),
  },
  deleteall: {
    usage: "[-b batch size] path",
    async run({ zk, args: [path] }) {
      // It is what a script says when a variable is empty, and ZooKeeper's shell does not get through it either.
      if (path === "/") throw new Error("deleteall does not empty the root. `zabra rm -r /` does.");
      if (!(await zk.exists(path))) throw new NoNodeError({ path });
      await zk.deleteAll(path);
    },
  },
  getAcl: {
    usage: "[-s] path",
    async run(call) {
      const { acl, stat } = await call.zk.getACL(call.args[0]);
      printAcl(acl);
      statIfAsked(call, stat);
    },
  },
  setAcl: {
    usage: "[-s] [-v version] [-R] path acl",
    async run(call) {
      const { zk, args, flags } = call;
      const version = numberOf(flags.v);
      if ("R" in flags) return showOrSetAcl(zk, args[0], args[1], { recursive: true, version });
      statIfAsked(call, await zk.setACL(args[0], parseAcl(args[1]), { version }));
    },
  },
  sync: { usage: "path", run: ({ zk, args }) => zk.sync(args[0]).then(() => print("Sync is OK")) },
  getEphemerals: { usage: "[path]", run: ({ zk, args }) => zk.getEphemerals(args[0]).then(printList) },
  getAllChildrenNumber: {
    usage: "path",
    run: async ({ zk, args }) => print(String(await zk.getAllChildrenNumber(args[0]))),
  },
  addWatch: {
    usage: "[-m mode] path",
    run({ zk, args, flags: { m = "PERSISTENT_RECURSIVE" }, onEvent }) {
      if (!/^PERSISTENT(_RECURSIVE)?$/i.test(m)) throw new Error("The mode is PERSISTENT or PERSISTENT_RECURSIVE.");
      return zk.addWatch(args[0], onEvent, { recursive: m.includes("_") });
    },
  },
  removewatches: {
    usage: "[-c] [-d] [-p] [-r] [-a] [-l] path",
    run: ({ zk, args, flags }) =>
      zk.removeWatches(args[0], Object.entries(WATCH_TYPES).find(([flag]) => flag in flags)?.[1]),
  },
  addauth: { usage: "scheme [auth]", run: ({ zk, args }) => zk.addAuth(args[0], args[1] ?? "") },
  whoami: {
    usage: "",
    run: async ({ zk }) =>
      print("Auth scheme: User", ...(await zk.whoAmI()).map(({ scheme, id }) => `${scheme}: ${id}`)),
  },
  config: {
    usage: "[-c] [-w] [-s]",
    async run(call) {
      const { data, stat } = await call.zk.getConfig(watchOf(call));
      print("c" in call.flags ? clientAddresses(String(data)) : String(data));
      statIfAsked(call, stat);
    },
  },
  reconfig: {
    usage: "[-s] [-v version] [-file path] [-members lines] [-add lines] [-remove ids]",
    async run(call) {
      const { add, remove, members, file, v } = call.flags;
      if (file !== undefined && members !== undefined) throw new Error("Give -file or -members, not both.");
      const listed = file === undefined ? undefined : fileEntries(file).map(({ key, value }) => `${key}=${value}`);
      const { data, stat } = await call.zk.reconfig({
        joining: add?.toLowerCase().split(","),
        leaving: remove?.split(",").map((id) => numberOf(id.trim()) as number),
        members: listed ?? members?.toLowerCase().split(","),
        fromConfig: v === undefined || v === "-1" ? undefined : BigInt(`0x${v}`),
      });
      print("Committed new configuration:", String(data));
      statIfAsked(call, stat);
    },
  },
  version: { usage: "", run: async () => print(`ZooKeeper CLI version: ${FULL_VERSION}`) },
  close: { usage: "", run: ({ zk }) => zk.close() },
};

/** The client gives a null value as an empty one. */
function hasNullValue(zk: Client, path: string): Promise<boolean> {
  return zk.read(
    unwatched(Op.getData, zk.chroot, path, (reader) => reader.buffer() === null),
    {},
  );
}

/** All children of a node come before any of theirs. */
async function printSubtree(zk: Client, top: string, options: { watch?: WatchListener }): Promise<void> {
  print(top);
  const waiting = [top];
  for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
    const names = (await zk.getChildren(path, options).catch(ignore(NoNodeError))) ?? [];
    const children = names.sort().map((name) => childPath(path, name));
    for (const child of children) print(child);
    for (const child of children.reverse()) waiting.push(child);
  }
}

function clientAddresses(config: string): string {
  const members = config === "" ? [] : parseMembership(config).members;
  const addresses = members.flatMap(({ client }) => (client ? formatAddress(client) : []));
  return `${/^version=(.*)/m.exec(config)?.[1] ?? ""} ${addresses.join(",")}`;
}
