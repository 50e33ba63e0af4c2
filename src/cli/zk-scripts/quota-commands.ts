/** zkCli.sh's commands for quotas, which are ordinary nodes. */
import { ignore, NoNodeError, NotEmptyError } from "../../client/errors.ts";
import type { Client } from "../../client/index.ts";
import { parentPath } from "../../protocol/paths.ts";
import { type Command, numberOf } from "./command.ts";
import { print, remark } from "./output.ts";

const QUOTAS = "/zookeeper/quota";
const LIMITS = "/zookeeper_limits";
const STATS = "/zookeeper_stats";
const FIGURES = Object.entries({ n: "count", b: "bytes", N: "countHardLimit", B: "byteHardLimit" });

export const QUOTA_COMMANDS: Readonly<Record<string, Command>> = {
  setquota: {
    usage: "[-n count] [-b bytes] [-N count] [-B bytes] path",
    async run({ zk, args: [path], flags }) {
      const given = FIGURES.flatMap(([flag, name]) =>
        flag in flags ? [[name, numberOf(flags[flag]) ?? -1] as const] : [],
      );
      if (given.length === 0 || given.some(([name, limit]) => limit < (name.startsWith("count") ? 1 : 0))) {
        throw new Error("Give a count of at least 1, or bytes of at least 0.");
      }
      if (path === "/" || path.startsWith(QUOTAS)) throw new Error(`${path} cannot have a quota`);
      if (!(await zk.exists(path))) throw new Error(`${path} does not exist.`);
      if (await changeLimits(zk, path, Object.fromEntries(given))) return;
      await refuseNesting(zk, path);
      await zk.ensurePath(QUOTAS + path);
      await zk.create(QUOTAS + path + LIMITS, formatLimits(Object.fromEntries(given)));
      await zk.create(QUOTAS + path + STATS, "count=0,bytes=0");
    },
  },
  listquota: {
    usage: "path",
    async run({ zk, args: [path] }) {
      remark(`absolute path is ${QUOTAS}${path}${LIMITS}`);
      const [limits, usage] = [await read(zk, path, LIMITS), await read(zk, path, STATS)];
      if (!limits || !usage) return remark(`quota for ${path} does not exist.`);
      print(`Output quota for ${path} ${limits.data}`, `Output stat for ${path} ${usage.data}`);
    },
  },
  delquota: {
    usage: "[-n] [-b] [-N] [-B] path",
    async run({ zk, args: [path], flags }) {
      if (!(await read(zk, path, LIMITS))) return print(`Quota does not exist for ${path}`);
      const lifted = FIGURES.filter(([flag]) => flag in flags).map(([, name]) => [name, -1]);
      if (lifted.length > 0) return changeLimits(zk, path, Object.fromEntries(lifted));
      for (const name of [LIMITS, STATS]) await zk.delete(QUOTAS + path + name).catch(ignore(NoNodeError));
      for (let folder = QUOTAS + path; folder !== QUOTAS; folder = parentPath(folder)) {
        await zk.delete(folder).catch(ignore(NotEmptyError));
      }
    },
  },
};

function read(zk: Client, path: string, name: string) {
  return zk.getData(QUOTAS + path + name).catch(ignore(NoNodeError));
}

function formatLimits(limits: Readonly<Record<string, number>>): string {
  const { count = -1, bytes = -1, byteHardLimit = -1, countHardLimit = -1 } = limits;
  return `count=${count},bytes=${bytes}=;byteHardLimit=${byteHardLimit};countHardLimit=${countHardLimit}`;
}

/** It keeps the other limits, and is false if the path has no quota. */
async function changeLimits(zk: Client, path: string, changes: Readonly<Record<string, number>>): Promise<boolean> {
  const old = await read(zk, path, LIMITS);
  if (!old) return false;
  const limits = [...String(old.data).matchAll(/(\w+)=(-?\d+)/g)].map(([, name, limit]) => [name, Number(limit)]);
  const data = formatLimits({ ...Object.fromEntries(limits), ...changes });
  await zk.setData(QUOTAS + path + LIMITS, data, { version: old.stat.version });
  return true;
}

/** A node counts towards only its nearest quota, so one inside another would open a hole in that. */
async function refuseNesting(zk: Client, path: string): Promise<void> {
  for (let above = parentPath(path); above !== "/"; above = parentPath(above)) {
    if (await read(zk, above, LIMITS)) throw new Error(`${path} has a parent ${above} which has a quota`);
  }
  if (!(await zk.exists(QUOTAS + path))) return;
  for await (const node of zk.walk(QUOTAS + path)) {
    if (!node.path.endsWith(LIMITS)) continue;
    throw new Error(`${path} has a child ${node.path.slice(QUOTAS.length, -LIMITS.length)} which has a quota`);
  }
}
