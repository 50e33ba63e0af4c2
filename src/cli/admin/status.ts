import { statSync } from "node:fs";
import { printable } from "../../base/printable.ts";
import { parseConnectString } from "../../client/address.ts";
import { type Target, targetsInConfig, targetsOf } from "../../client/members.ts";
import { askSrvr, askWord, type ServerState } from "../../client/srvr.ts";
import { loadConfig } from "../../config/config.ts";
import { MissingIdError } from "../../config/ensemble.ts";
import type { Address } from "../../contracts/membership.ts";
import { formatAddress, isWildcard } from "../../contracts/membership-text.ts";
import { distance, hex } from "../../protocol/zxid.ts";
import { type SecurityFlags, securityOptions } from "../security-flags.ts";
import { describeMove, zooKeeperLeader } from "./move.ts";
import { table } from "./table.ts";
import { askVoters, disagreement, readConfigNode, type Security } from "./voters.ts";

interface StatusFlags extends SecurityFlags {
  readonly json?: boolean;
  readonly allowDifferentVoters?: boolean;
}

type Row = Target & ServerState;

const SERVING = ["leader", "follower", "observer", "standalone"];

export async function printStatus(servers: string, flags: StatusFlags): Promise<void> {
  const security = await securityOptions(flags);
  const rows = await survey(servers, security);
  const leader = rows.find(({ role }) => role === "leader" || role === "standalone");
  const voters = await Promise.all(rows.map((row) => (rows.length > 1 ? votersAt(row, security) : undefined)));
  const lines = rows.map(({ id, host, port, role, zxid, clients, znodes, version, standby, problem }, index) => ({
    id,
    server: port === undefined ? host : formatAddress({ host, port }),
    role,
    zxid: zxid === undefined ? undefined : hex(zxid),
    lag: zxid === undefined || leader?.zxid === undefined ? undefined : distance(zxid, leader.zxid),
    clients,
    znodes,
    version,
    standby,
    voters: voters[index],
    problem,
  }));
  const dispute = disagreement(lines);
  const isServing = rows.every(({ role }) => SERVING.includes(role));
  if (!isServing || (dispute.length > 0 && !flags.allowDifferentVoters)) process.exitCode = 1;
  const problems = [...lines.flatMap(({ server, problem }) => (problem ? `${server}: ${problem}` : [])), ...dispute];
  const named = rows.map((row, index) => ({ ...row, name: lines[index].server }));
  const move = flags.json ? [] : describeMove(named, await observersOf(zooKeeperLeader(named), security));
  const output = flags.json
    ? [JSON.stringify(lines.map((line) => ({ ...line, problem: line.problem ?? dispute[0] })))]
    : [
        ...table(lines.map(({ problem, voters, standby, ...cells }) => cells)),
        ...(problems.length > 0 ? ["", ...problems] : []),
        ...(move.length > 0 ? ["", ...move] : []),
      ];
  console.log(output.map(printable).join("\n"));
}

/** A standby has no port until it changes over, so only ZooKeeper's leader knows of it. That tells if `mntr` is allowed. */
async function observersOf(leader: Row | undefined, { tls }: Security): Promise<number | undefined> {
  if (leader?.port === undefined) return undefined;
  const answer = await askWord({ host: leader.host, port: leader.port }, tls, "mntr", 2 ** 20).catch(() => "");
  const count = /^zk_synced_observers\t(\d+)/m.exec(answer)?.[1];
  return count === undefined ? undefined : Number(count);
}

/** Undefined where a server does not tell, as when it wants a login that was not given. */
async function votersAt({ host, port, role }: Row, security: Security): Promise<string | undefined> {
  if (role === "standalone") return "";
  if (port === undefined || !SERVING.includes(role)) return undefined;
  return askVoters({ host, port }, security).catch(() => undefined);
}

async function survey(servers: string, security: Security): Promise<Row[]> {
  const ask = (targets: readonly Target[]): Promise<Row[]> =>
    Promise.all(
      targets.map(async ({ id, host, port }) => {
        const unknown = { role: "unknown", problem: "its server line has no client port. Give a connect string." };
        return { id, host, port, ...(port === undefined ? unknown : await askSrvr({ host, port }, security.tls)) };
      }),
    );
  const isFile = /^[./]|\.(cfg|properties)$/.test(servers) || statSync(servers, { throwIfNoEntry: false })?.isFile();
  if (isFile) return ask(listedIn(servers, security));

  const named = parseConnectString(servers).servers;
  const rows = await ask(named);
  if (rows.length > 1 || rows[0].role === "standalone" || !SERVING.includes(rows[0].role)) return rows;
  // From outside a container network, say, the members' own addresses lead nowhere.
  const all = await ask(await discover(named[0], security).catch(() => []));
  return all.some(({ zxid }) => zxid !== undefined) ? all : rows;
}

function listedIn(file: string, { tls }: Security): Target[] {
  const { replica, client, security } = loadAnywhere(file);
  const { members } = replica.membership;
  const own = (tls ? security.secureClient : undefined) ?? client;
  const listed = members.map((member) => ({ ...member, client: tls ? undefined : member.client }));
  return targetsOf(listed, own?.port).map((target) =>
    own && target.id === replica.serverId && !isWildcard(own.host) ? { ...target, ...own } : target,
  );
}

/** Away from its server, a file has no `myid`, and is read as the first server's. */
function loadAnywhere(file: string): ReturnType<typeof loadConfig> {
  try {
    return loadConfig({ file, env: process.env });
  } catch (error) {
    if (!(error instanceof MissingIdError)) throw error;
    const config = loadConfig({ file, env: process.env, serverId: error.membership.members[0].id });
    return { ...config, replica: { ...config.replica, serverId: -1 } };
  }
}

async function discover(address: Address, security: Security): Promise<Target[]> {
  return targetsInConfig(await readConfigNode(address, security), address.port, Boolean(security.tls));
}
