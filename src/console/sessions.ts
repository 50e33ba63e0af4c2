/** Sessions, from each server's `cons`, and their ephemerals, from the leader's `dump`. */
import type { ConnectionOptions } from "node:tls";
import { parseConnectString } from "../client/address.ts";
import type { Client } from "../client/index.ts";
import { askWord } from "../client/srvr.ts";
import { hex } from "../protocol/zxid.ts";
import type { SessionLine, SessionList, Survey } from "./messages.ts";

const MAX_ANSWER_LENGTH = 8 * 2 ** 20;
const SHOWN_SESSIONS = 200;
const SHOWN_EPHEMERALS = 20;

type SessionOf = (id: string) => SessionLine;

export async function listSessions(
  survey: Survey,
  tls: ConnectionOptions | undefined,
  zk: Client | undefined,
): Promise<SessionList> {
  const refused = new Set<string>();
  const problems: string[] = [];
  const ask = async (address: string, word: string): Promise<string> => {
    const answer = await askWord(parseConnectString(address).servers[0], tls, word, MAX_ANSWER_LENGTH).catch(
      (error) => {
        problems.push(`${address} did not answer ${word}: ${error.message}`);
        return "";
      },
    );
    if (answer.startsWith(`${word} is not executed`)) refused.add(word);
    if (answer.includes("not currently serving requests")) problems.push(`${address} has stopped serving.`);
    if (answer.length > MAX_ANSWER_LENGTH) problems.push(`Only the start of the answer to ${word} was read.`);
    return answer.slice(0, answer.lastIndexOf("\n") + 1);
  };
  const byId = new Map<string, SessionLine>();
  const sessionOf: SessionOf = (id) => {
    const session = byId.get(id) ?? { id, ephemerals: [], ephemeralCount: 0 };
    byId.set(id, session);
    return session;
  };

  const serving = survey.servers.filter(({ zxid }) => zxid !== undefined);
  const leader = serving.find(({ role }) => role === "leader" || role === "standalone");
  const dumper = leader ?? serving.at(0);
  if (!dumper) problems.push("No server is serving. Sessions and their locks outlast that, but cannot be listed.");
  else if (!leader) problems.push("The leader is not in sight, so sessions on other servers may be missing.");
  await Promise.all([
    dumper && ask(dumper.address, "dump").then((answer) => readDump(answer, sessionOf)),
    ...serving.map(async ({ address }) => readConnections(await ask(address, "cons"), address, sessionOf)),
  ]);
  const sessions = [...byId.values()].sort((a, b) => b.ephemeralCount - a.ephemeralCount || (a.id < b.id ? -1 : 1));
  return {
    sessions: sessions.slice(0, SHOWN_SESSIONS),
    total: sessions.length,
    own: zk && hex(zk.sessionId),
    chroot: zk?.chroot.prefix ?? "",
    refusedWords: [...refused].sort(),
    problems,
  };
}

function readConnections(answer: string, server: string, sessionOf: SessionOf): void {
  for (const [, client, id, timeout] of answer.matchAll(/^ \/(\S+)\[\d+\]\(.*?sid=(0x[\da-f]+),.*?\bto=(\d+)/gm)) {
    Object.assign(sessionOf(id), { client, server, timeout: Number(timeout) });
  }
}

function readDump(answer: string, sessionOf: SessionOf): void {
  let owner: SessionLine | undefined;
  for (const line of answer.split(/\r?\n/)) {
    const [, id] = /^\t?(0x[\da-f]+)(?::|\t\d+ms)?$/.exec(line) ?? [];
    if (id) owner = sessionOf(id);
    else if (owner && line.startsWith("\t/") && owner.ephemeralCount++ < SHOWN_EPHEMERALS) {
      owner.ephemerals.push(line.slice(1));
    }
  }
}
