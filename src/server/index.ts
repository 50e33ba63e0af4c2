import { loadConfig } from "../config/config.ts";
import { createLog, messagesOnly } from "../host/log.ts";
import type { SecurityOptions } from "../host/security/index.ts";
import type { Interceptor } from "./interceptor.ts";
import { NodeServer } from "./server.ts";

export type { AuthProvider, ClientPeer } from "../auth/provider.ts";
export { ConfigError } from "../config/entries.ts";

export interface Log {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export type Role = "looking" | "leader" | "follower" | "observer" | "standalone" | "read-only" | "stopped";

export interface ServerOptions extends SecurityOptions {
  /** The path of a zoo.cfg. The other options overrule it. */
  readonly configFile?: string;
  /** Needed unless `configFile` names one. */
  readonly dataDir?: string;
  /** 0 takes any free port. Without `configFile`, the default is 2181 on 127.0.0.1. */
  readonly clientPort?: number;
  /** Any other setting, under its name in zoo.cfg. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** `console` fits. By default, warnings and errors go to standard error. */
  readonly log?: Log;
  /** @internal */
  readonly interceptor?: Interceptor;
}

export interface Server extends AsyncDisposable {
  /** `host:port`, for a client on this machine. */
  readonly connectString: string;
  readonly role: Role;
  /** False while it has no quorum. */
  readonly serving: boolean;
  /** Resolves when the server has stopped: with the cause if it stopped by itself, as on a full disk. It never rejects. */
  readonly stopped: Promise<Error | undefined>;
  /** Hands leadership over, closes all connections and unlocks the folders. */
  stop(): Promise<void>;
  /** @internal Works on the leader only. */
  expireSession(id: bigint): boolean;
}

/**
 * Runs a server inside this process. It never exits the process, and takes none of its signals.
 *
 * A standalone server is serving when this resolves. A member of an ensemble is listening, and serves once it has a quorum.
 *
 * @example
 * await using server = await startServer({ dataDir: "data", clientPort: 0 });
 * await using zk = await connect(server.connectString);
 */
export async function startServer(options: ServerOptions): Promise<Server> {
  const { configFile, dataDir, clientPort, settings } = options;
  if (configFile === undefined && !dataDir && !settings?.dataDir) {
    throw new TypeError("startServer needs a dataDir or a configFile. For a throwaway server, use zabra/testing.");
  }
  const defines = Object.entries({ dataDir, clientPort, ...settings })
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}=${value}`);
  const config = loadConfig({ file: configFile, defines, definesOrigin: "startServer" });
  const log = options.log
    ? messagesOnly(options.log)
    : createLog({ level: "warn", format: "text", write: (line) => console.error(line) });

  const server = new NodeServer(config, log, options);
  await server.start();
  void server.stopped.then((cause) => cause && log.error(`The server stopped: ${cause.message}`));
  const stop = async () => void (await server.stop());
  return {
    get connectString() {
      return server.connectString;
    },
    get role() {
      return server.replica?.role ?? "stopped";
    },
    get serving() {
      return server.replica?.serving ?? false;
    },
    stopped: server.stopped,
    stop,
    expireSession: (id) => server.expireSession(id),
    [Symbol.asyncDispose]: stop,
  };
}
