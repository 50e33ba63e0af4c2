/** How the commands that are clients find their server, and log in. */
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client } from "../client/index.ts";
import { addSecurityFlags, type SecurityFlags, securityOptions } from "./security-flags.ts";

export interface ConnectionFlags extends SecurityFlags {
  readonly server?: string;
  readonly auth?: readonly string[];
  readonly connectTimeout?: number;
  readonly sessionTimeout?: number;
  readonly maxRequestBytes?: number;
  /** It is no flag: the commands that must reach an ensemble whatever its limits set it. */
  readonly isOperatorTool?: boolean;
}

export function wholeNumber(least: number, most = 2 ** 31 - 1): (text: string) => number {
  return (text) => {
    if (/^-?\d+$/.test(text.trim()) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** They have no defaults here, so that one given before the command's name and one given after it do not clash. */
export function addConnectionFlags(command: Command): Command {
  const options = [
    new Option("--server <hosts>", "host:port,... with an optional /chroot ($ZABRA_SERVER, or 127.0.0.1:2181)"),
    new Option("--auth <scheme:credentials>", "log in, as with digest:user:password ($ZABRA_AUTH)").argParser(
      (login, earlier: string[] = []) => [...earlier, login],
    ),
    new Option("--connect-timeout <ms>", "when to give up connecting (5000)").argParser(wholeNumber(1)),
    new Option("--session-timeout <ms>", "what to ask the server for (30000)").argParser(wholeNumber(1)),
    new Option("--max-request-bytes <bytes>", "the servers' jute.maxbuffer (1048575)").argParser(wholeNumber(1)),
  ];
  for (const option of options) command.addOption(option.helpGroup("Connection:"));
  return addSecurityFlags(command);
}

export function serverOf({ server }: ConnectionFlags): string {
  return server ?? (process.env.ZABRA_SERVER || "127.0.0.1:2181");
}

export async function connectWith(flags: ConnectionFlags, renewSession = false): Promise<Client> {
  const { connect } = await import("../client/index.ts");
  const { connectTimeout = 5000, sessionTimeout, maxRequestBytes, isOperatorTool } = flags;
  const auth = (flags.auth ?? (process.env.ZABRA_AUTH ? [process.env.ZABRA_AUTH] : [])).map((login) => {
    const [, scheme, credentials] = /^([^:]+):(.*)$/s.exec(login) ?? [];
    if (scheme && (scheme !== "digest" || credentials.includes(":"))) return { scheme, credentials };
    throw new InvalidArgumentError("A login is written as scheme:credentials, such as digest:user:password.");
  });
  const security = await securityOptions(flags);
  const options = { auth, connectTimeout, sessionTimeout, maxRequestBytes, renewSession, isOperatorTool };
  return connect(serverOf(flags), { ...security, ...options });
}
