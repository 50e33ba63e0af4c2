import { isIPv6 } from "node:net";
import type { Address } from "../contracts/membership.ts";
import { pathFault } from "../protocol/paths.ts";
import { BadArgumentsError } from "./errors.ts";

const DEFAULT_PORT = 2181;
const HOST_AND_PORT = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[\p{L}\p{N}_.-]+))(?::(?<port>[^:\s]*))?$/u;

/** Reads `host:port,host:port/chroot`. The chroot is empty when there is none. */
export function parseConnectString(text: string): { servers: Address[]; chroot: string } {
  const refuse = (fault: string): never => {
    throw new BadArgumentsError({}, `${JSON.stringify(text)} is not a connect string (host:port,.../chroot): ${fault}`);
  };
  if (typeof text !== "string") refuse("it must be a string");
  if (/^\s*\w+:\/\//.test(text)) refuse("it takes no scheme");
  const [hosts, chroot = "/"] = text.trim().split(/(\/.*)/s);
  if (/,[^/,]+:\d+(\/|,|$)/.test(chroot)) refuse("the chroot comes once, after the last server");
  const chrootFault = pathFault(chroot);
  if (chrootFault) refuse(`the chroot is not a path, since ${chrootFault}`);

  const entries = hosts.split(",").map((entry) => entry.trim());
  const servers = [...new Set(entries)].filter(Boolean).map((entry) => {
    const parts = HOST_AND_PORT.exec(entry)?.groups;
    if (!parts || (parts.ipv6 && !isIPv6(parts.ipv6))) {
      return refuse(`${JSON.stringify(entry)} is not one host; use commas between hosts, and brackets around IPv6`);
    }
    const port = parts.port ?? String(DEFAULT_PORT);
    if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65535) {
      refuse(`the port of ${JSON.stringify(entry)} must be a number from 1 to 65535`);
    }
    if (/^\d+$/.test(parts.name)) refuse(`${entry} has no host; did you mean localhost:${parts.name}?`);
    return { host: parts.ipv6 ?? parts.name, port: Number(port) };
  });
  if (servers.length === 0) refuse("it names no server");
  return { servers, chroot: chroot === "/" ? "" : chroot };
}

/** Translates between the paths that the caller uses and those on the server. */
export class Chroot {
  constructor(readonly prefix: string) {}

  /** A sequential node's path is a prefix, which may end with a slash. */
  toServer(path: string, sequential = false): string {
    if (typeof path !== "string") throw new BadArgumentsError({}, `a path must be a string, not ${typeof path}`);
    const fault = pathFault(sequential ? `${path}0` : path);
    if (fault) throw new BadArgumentsError({ path }, `not a valid path: ${fault}`);
    return path === "/" && !sequential ? this.prefix || "/" : this.prefix + path;
  }

  toClient(serverPath: string): string {
    return serverPath.slice(this.prefix.length) || "/";
  }

  contains(serverPath: string): boolean {
    return serverPath === this.prefix || serverPath.startsWith(`${this.prefix}/`);
  }
}
