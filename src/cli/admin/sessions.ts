/** `zabra sessions` and `zabra kill`. */
import { InvalidArgumentError } from "commander";
import { spellDuration } from "../../base/durations.ts";
import { askControl, listSessions } from "../../client/control.ts";
import { type Client, NoNodeError } from "../../client/index.ts";
import { formatAddress } from "../../contracts/membership-text.ts";
import { type Answer, MAX_KILLS, type SessionDetails } from "../../protocol/control.ts";
import { hex } from "../../protocol/zxid.ts";
import { type OutputFlags, printResult } from "../client/output.ts";
import { warn } from "../data/output.ts";
import { gapsIn } from "./coverage.ts";
import { table } from "./table.ts";

interface SessionsFlags extends OutputFlags {
  readonly address?: string;
  readonly login?: string;
  readonly path?: string;
}

interface KillFlags extends OutputFlags {
  readonly address?: string;
  readonly now?: boolean;
}

export async function showSessions(zk: Client, id: bigint | undefined, flags: SessionsFlags): Promise<void> {
  const { address, login, path } = flags;
  const targets = [id === undefined ? undefined : hex(id), address, login].filter((target) => target !== undefined);
  const list = await listSessions(zk, targets, path);
  const sessions = list.sessions.filter(({ session }) => session !== hex(zk.sessionId));
  const showsNodes = path !== undefined || id !== undefined;
  const rows = sessions.map((session) => rowOf(session, showsNodes));
  warn(gapsIn(list));
  const lines = rows.length > 0 ? table(rows, ["age", "timeout", "watches", "ephemerals"]) : ["No session matches."];
  await printResult(flags, { ...list, sessions }, lines);
}

function rowOf(details: SessionDetails, showsNodes: boolean): Record<string, unknown> {
  const { session, state, address: host, port = 0, server, logins, ephemerals, ephemeralCount } = details;
  const more = ephemeralCount > 1 ? ` and ${ephemeralCount - 1} more` : "";
  return {
    session,
    state,
    address: host && formatAddress({ host, port }),
    server,
    logins: logins?.join(",") || undefined,
    age: spellDuration(Date.now() - details.openedAt),
    timeout: `${details.timeout / 1000}s`,
    watches: details.watches,
    ephemerals: ephemeralCount,
    owns: showsNodes && ephemerals.length > 0 ? ephemerals[0].path + more : undefined,
  };
}

export async function killSessions(zk: Client, named: bigint[], flags: KillFlags): Promise<void> {
  const { address, now = false } = flags;
  if ((address === undefined) === (named.length === 0)) throw new InvalidArgumentError("Give sessions, or --address.");
  const ids = address === undefined ? named.map(hex) : await sessionsAt(zk, address);
  const killed: Answer<"kill"> = [];
  try {
    for (let start = 0; start < ids.length; start += MAX_KILLS) {
      killed.push(...(await askControl(zk, "kill", { sessions: ids.slice(start, start + MAX_KILLS), now })));
    }
  } finally {
    const fate = (delay: number): string =>
      now ? "Its ephemerals go now." : `Its ephemerals go in ${delay / 1000} s.`;
    const lines = killed.map(({ session, delay }) => `Killed ${session}. ${fate(delay)}`);
    if (killed.length > 0) await printResult(flags, { killed }, lines);
  }
  const unknown = named.map(hex).filter((id) => !killed.some(({ session }) => session === id));
  if (unknown.length > 0) throw new NoNodeError({}, `There is no session ${unknown.join(" or ")}.`);
  if (killed.length === 0) throw new NoNodeError({}, `No session comes from ${address}.`);
}

/** Operators' own tools are spared, this one among them. */
async function sessionsAt(zk: Client, address: string): Promise<string[]> {
  const list = await listSessions(zk, [address]);
  warn(gapsIn(list));
  return list.sessions.filter(({ isOperator }) => !isOperator).map(({ session }) => session);
}
