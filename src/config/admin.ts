import type { Address } from "../contracts/membership.ts";
import { flag, host, port, positive, size, text } from "./kinds.ts";
import type { Settings } from "./settings.ts";
import { requireStores, type TlsConfig } from "./tls.ts";

const WORDS = "conf cons crst dirs dump envi gtmk hash isro mntr ruok srst srvr stat stmk wchc wchp wchs".split(" ");

const KEYS = {
  "4lw.commands.whitelist": text(""),
  "admin.enableServer": flag(true),
  "admin.serverAddress": host("0.0.0.0"),
  "admin.serverPort": port(8080),
  "admin.commandURL": text("/commands"),
  "admin.idleTimeout": positive(30_000),
  "admin.forceHttps": flag(false),
  "admin.portUnification": flag(false),
  "admin.needClientAuth": flag(false),
  "admin.snapshot.enabled": flag(true),
  "zabra.admin.openSnapshots": flag(false),
  // ZooKeeper documents five minutes, but counts them in microseconds for snapshots.
  "admin.rateLimiterIntervalInMS": size(0),
  "metricsProvider.className": text(""),
  "metricsProvider.httpHost": host("0.0.0.0"),
  "metricsProvider.httpPort": port(),
};

export interface AdminConfig {
  /** The four-letter words that are allowed. */
  readonly words: ReadonlySet<string>;
  /** Missing when the admin server is off. */
  readonly address?: Address;
  readonly commandUrl: string;
  readonly idleTimeout: number;
  readonly forceHttps: boolean;
  readonly portUnification: boolean;
  readonly needClientAuth: boolean;
  readonly snapshotEnabled: boolean;
  /** Whoever has every permission on the root gets all values and passwords, even as `world:anyone`. */
  readonly openSnapshots: boolean;
  readonly rateLimiterInterval: number;
  /** A further port for `/metrics`. */
  readonly metricsAddress?: Address;
}

export function readAdmin(settings: Settings, readOnlyMode: boolean, quorumTls: TlsConfig): AdminConfig {
  const keys = settings.read(KEYS);
  if (keys["admin.enableServer"]) {
    const tlsKey = (["admin.forceHttps", "admin.portUnification"] as const).find((key) => keys[key]);
    if (tlsKey) requireStores(settings, tlsKey, quorumTls);
    if (keys["admin.needClientAuth"] && !keys["admin.forceHttps"]) {
      settings.warn("admin.needClientAuth", "does not cover plain HTTP, which is open without admin.forceHttps=true");
    }
  }
  // As in ZooKeeper, only commas part the words, and letter case counts. To forgive more would allow more.
  const listed = keys["4lw.commands.whitelist"].split(",").flatMap((word) => word.trim() || []);
  for (const word of listed.filter((item) => item !== "*" && !WORDS.includes(item))) {
    settings.warn(
      "4lw.commands.whitelist",
      `lists "${word}", which allows nothing. Write words in lower case, with commas between and no comment.`,
    );
  }
  // Clients look for a writable server with `isro`, so read-only mode cannot do without it.
  const always = readOnlyMode ? ["srvr", "isro"] : ["srvr"];

  const provider = keys["metricsProvider.className"];
  if (provider && !/\.(Prometheus|Default|Null)MetricsProvider$/.test(provider)) {
    settings.warn("metricsProvider.className", "names a Java class, which has no effect. Metrics are on /metrics.");
  }
  const metricsPort = keys["metricsProvider.httpPort"] ?? (provider.includes("Prometheus") ? 7000 : undefined);

  return {
    words: new Set(WORDS.filter((word) => listed.includes("*") || listed.includes(word) || always.includes(word))),
    address: keys["admin.enableServer"]
      ? { host: keys["admin.serverAddress"], port: keys["admin.serverPort"] }
      : undefined,
    commandUrl: keys["admin.commandURL"],
    idleTimeout: keys["admin.idleTimeout"],
    forceHttps: keys["admin.forceHttps"],
    portUnification: keys["admin.portUnification"],
    needClientAuth: keys["admin.needClientAuth"],
    snapshotEnabled: keys["admin.snapshot.enabled"],
    openSnapshots: keys["zabra.admin.openSnapshots"],
    rateLimiterInterval: keys["admin.rateLimiterIntervalInMS"],
    metricsAddress:
      metricsPort === undefined ? undefined : { host: keys["metricsProvider.httpHost"], port: metricsPort },
  };
}
