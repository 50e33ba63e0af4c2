/** Who the servers are, and which of them this one is: the `server.N` lines, the dynamic file and `myid`. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Address, type Member, type Membership, votersOf } from "../contracts/membership.ts";
import {
  checkMembership,
  formatAddress,
  isWildcard,
  MembershipError,
  parseMembership,
  parseServerId,
} from "../contracts/membership-text.ts";
import { ConfigError, type Entry, fileEntries, readText } from "./entries.ts";
import { flag, host, oneOf, path, port, refusal, uncommented } from "./kinds.ts";
import { Settings } from "./settings.ts";

const KEYS = {
  dynamicConfigFile: path(),
  standaloneEnabled: flag(true),
  "multiAddress.enabled": flag(false),
  peerType: oneOf("participant", "observer")(),
  clientPort: port(),
  clientPortAddress: host(),
};

export interface Ensemble {
  readonly serverId: number;
  readonly membership: Membership;
  readonly standalone: boolean;
  readonly standaloneEnabled: boolean;
  readonly multiAddress: boolean;
  readonly dynamicFile?: string;
  /** Where plain clients connect. */
  readonly client?: Address;
}

export class MissingIdError extends ConfigError {
  constructor(
    message: string,
    readonly dataDir: string,
    readonly membership: Membership,
  ) {
    super(message);
  }
}

/** It takes near misses such as `server1` too: to pass over one with a warning would change the quorum. */
export function isMembershipKey(key: string): boolean {
  return /^(server|group|weight)(\.|[_-]?\d)/i.test(key) && !/^server\.(principal|realm)$/i.test(key);
}

/**
 * `source` names the configuration in messages. With `assumedId`, `myid` is not read. A trial is no member: it
 * needs no `myid`, and its `clientPort` need not be that of a server line.
 */
export function readEnsemble(
  settings: Settings,
  source: string,
  dataDir: string,
  assumedId?: number,
  isTrial = false,
): Ensemble {
  const keys = settings.read(KEYS);
  const { dynamicConfigFile: dynamicFile, standaloneEnabled, "multiAddress.enabled": multiAddress } = keys;
  const listedIn = dynamicFile ?? source;
  const listed = readMembership(settings, dynamicFile);
  if (listed.members.length > 0 || !standaloneEnabled) explained(listedIn, () => checkMembership(listed));
  const crowded = listed.members.find(({ addresses }) => addresses.length > 1);
  if (crowded && !multiAddress) {
    throw new ConfigError(`${listedIn}: server.${crowded.id} has several addresses. Set multiAddress.enabled=true.`);
  }

  const standalone = standaloneEnabled && votersOf(listed).length <= 1;
  if (standalone && listed.members.length > 1) {
    throw new ConfigError(`${listedIn}: a single participant can have observers only with standaloneEnabled=false`);
  }
  const myidFile = join(dataDir, "myid");
  const serverId =
    assumedId ?? readMyid(myidFile, standalone) ?? (standalone || isTrial ? (listed.members[0]?.id ?? 1) : undefined);
  const self = listed.members.find(({ id }) => id === serverId);
  const ids = listed.members.map(({ id }) => id).join(", ");
  if (serverId === undefined) {
    throw new MissingIdError(`${myidFile} is missing. Write this server's id into it: one of ${ids}.`, dataDir, listed);
  }
  if (!self && !standalone) {
    throw new ConfigError(
      `${myidFile} holds id ${serverId}, but ${listedIn} lists only servers ${ids}. ` +
        `Correct the id, or add a server.${serverId} line for this host.`,
    );
  }
  if (self && keys.peerType && keys.peerType !== self.role) {
    settings.warn("peerType", `is overruled by the line for server.${serverId}, whose role is ${self.role}`);
  }

  const client = clientAddress(
    settings,
    keys.clientPortAddress,
    keys.clientPort,
    isTrial && keys.clientPort !== undefined ? undefined : self,
  );
  const membership = standalone ? alone(serverId) : listed;
  return { serverId, membership, standalone, standaloneEnabled, multiAddress, dynamicFile, client };
}

function alone(id: number): Membership {
  return { version: 0n, members: [{ id, role: "participant", addresses: [] }], groups: new Map(), weights: new Map() };
}

function explained<T>(origin: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof MembershipError ? new ConfigError(`${origin}: ${error.message}`) : error;
  }
}

function readMembership(settings: Settings, dynamicFile: string | undefined): Membership {
  const entries = settings.take(isMembershipKey);
  if (dynamicFile === undefined) return membershipOf(entries, "0");
  if (entries.length > 0) throw refusal(entries[0], `belongs in ${dynamicFile}, since dynamicConfigFile is set`);

  const dynamic = new Settings(fileEntries(dynamicFile));
  const version = /\.([\da-f]{1,16})$/i.exec(dynamicFile)?.[1] ?? "0";
  const membership = membershipOf(dynamic.take(isMembershipKey), version);
  const [stray] = dynamic.unknownKeys();
  if (stray) throw dynamic.refuse(stray, "does not belong here: this file takes server.N, group.N and weight.N");
  if (membership.members.length === 0) throw new ConfigError(`${dynamicFile} lists no servers`);
  settings.warnings.push(...dynamic.warnings);
  return membership;
}

function membershipOf(entries: readonly Entry[], version: string): Membership {
  const lines = entries.map((entry) => {
    const line = `${entry.key}=${uncommented(entry).replaceAll("\n", " ")}`;
    // Each line is first read alone, so that a message can name it.
    explained(entry.origin, () => parseMembership(line));
    return line;
  });
  return parseMembership([...lines, `version=${version}`].join("\n"));
}

function readMyid(file: string, standalone: boolean): number | undefined {
  if (!existsSync(file)) return undefined;
  const [line] = readText(file)
    .trim()
    .split(/[\r\n]/);
  // A standalone server needs no id, and Debian's package leaves a sentence in the file.
  if (standalone && !/^\d+\s*$/.test(line)) return undefined;
  return explained(file, () => parseServerId(line));
}

function clientAddress(settings: Settings, host?: string, port?: number, self?: Member): Address | undefined {
  const inLine = self?.client;
  if (!inLine) {
    if (port === undefined && host !== undefined) throw settings.refuse("clientPortAddress", "needs a clientPort");
    return port === undefined ? undefined : { host: host ?? "0.0.0.0", port };
  }
  const conflict = `differs from ${formatAddress(inLine)}, the client address in the line for server.${self.id}`;
  if (port !== undefined && port !== inLine.port) throw settings.refuse("clientPort", conflict);
  if (host !== undefined && !isWildcard(host) && host.toLowerCase() !== inLine.host.toLowerCase()) {
    throw settings.refuse("clientPortAddress", conflict);
  }
  return inLine;
}
