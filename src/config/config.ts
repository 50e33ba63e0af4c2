import { join, resolve } from "node:path";
import type { Address } from "../contracts/membership.ts";
import { type AdminConfig, readAdmin } from "./admin.ts";
import { readEnsemble } from "./ensemble.ts";
import { ConfigError, defineEntry, type Entry, environmentEntries, fileEntries } from "./entries.ts";
import { judgeJavaOptions } from "./java-options.ts";
import { flag, integer, javaFlag, only, path, positive } from "./kinds.ts";
import { type MemoryBudget, readMemoryBudget } from "./memory.ts";
import { judgeOtherKeys } from "./other-keys.ts";
import { readReplicaSettings } from "./replica.ts";
import { readSecurity, type SecurityConfig } from "./security.ts";
import { Settings } from "./settings.ts";
import { warnOfSwitches, withoutNearMisses } from "./switches.ts";

export interface ConfigSources {
  /** zoo.cfg. */
  readonly file?: string;
  /** `key=value`, as it follows `-D`. */
  readonly defines?: readonly string[];
  /** What messages call the defines. */
  readonly definesOrigin?: string;
  /** Searched for `JVMFLAGS` and `SERVER_JVMFLAGS`, and for options that are not in effect. */
  readonly env?: NodeJS.ProcessEnv;
  /** Stands in for `myid`, to read a file away from its server. */
  readonly serverId?: number;
  /** The server is to run beside the ensemble, and not as one of its members. */
  readonly isTrial?: boolean;
}

export interface Config {
  readonly file?: string;
  readonly dynamicFile?: string;
  readonly standalone: boolean;
  readonly replica: Readonly<ReturnType<typeof readReplicaSettings>>;
  readonly memory: MemoryBudget;
  readonly security: SecurityConfig;
  readonly admin: AdminConfig;
  readonly audit: boolean;
  /** Without it, audit lines go to the log. */
  readonly auditFile?: string;

  readonly dataDir: string;
  readonly dataLogDir: string;
  /** Zabra's own folder in `dataDir`, as `logFolder` is in `dataLogDir`. */
  readonly dataFolder: string;
  readonly logFolder: string;
  readonly createDirs: boolean;
  readonly forceSync: boolean;
  /** How to read ZooKeeper's files. */
  readonly takeover: { readonly trustEmptySnapshot: boolean; readonly emulate353TTLNodes: boolean };

  /** Where plain clients connect. */
  readonly client?: Address;
  readonly listenBacklog: number;
  readonly quorumListenOnAllIPs: boolean;
  /** No port is opened on IPv6. */
  readonly ipv4Only: boolean;
  readonly connectTimeout: number;

  readonly warnings: readonly string[];
  /** Those of the warnings that tell of a setting which ZooKeeper would have had, and this server lacks. */
  readonly lostOptions: readonly string[];
  /** Settings of ZooKeeper's that have no effect, and need no warning at each start. */
  readonly idleSettings: ReadonlyMap<string, string>;
  /** The file leaves purging to the default, which ZooKeeper has the other way. */
  readonly purgesUnasked: boolean;
}

const KEYS = {
  dataDir: path(),
  dataLogDir: path(),
  "datadir.autocreate": flag(true),
  forceSync: only("no"),
  "snapshot.trust.empty": flag(false),
  emulate353TTLNodes: flag(false),
  clientPortListenBacklog: integer(-1),
  quorumListenOnAllIPs: flag(false),
  cnxTimeout: positive(5000),
  "audit.enable": flag(false),
  "zabra.audit.file": path(),
  "java.net.preferIPv4Stack": javaFlag,
};

/** Without a file, a server is for trying things out: it is easy to inspect, and only this machine can reach it. */
const WITHOUT_FILE = [
  "dataDir=data",
  "clientPort=2181",
  "clientPortAddress=127.0.0.1",
  "4lw.commands.whitelist=*",
  "admin.enableServer=false",
  "admin.serverAddress=127.0.0.1",
  "metricsProvider.httpHost=127.0.0.1",
];

/** The kernel lowers it to its own limit. */
const LARGEST_BACKLOG = 65_535;

/** Throws `ConfigError`. It reads files, but changes none and looks up no name. */
export function loadConfig(sources: ConfigSources): Config {
  const defaults = sources.file === undefined ? WITHOUT_FILE.map((line) => defineEntry(line, "The default")) : [];
  const { kept, warnings } = withoutNearMisses(entriesOf(sources));
  const settings = new Settings(kept, defaults);
  settings.warnings.push(...warnings);
  const source = sources.file ?? "The configuration";

  const keys = settings.read(KEYS);
  const { dataDir } = keys;
  if (dataDir === undefined) throw new ConfigError(`${source} sets no dataDir, the folder for this server's data`);
  const dataLogDir = keys.dataLogDir ?? dataDir;
  if (keys["zabra.audit.file"] && !keys["audit.enable"])
    settings.warn("zabra.audit.file", "has no effect without audit.enable=true");

  const ensemble = readEnsemble(settings, source, dataDir, sources.serverId, sources.isTrial);
  const memory = readMemoryBudget(settings);
  const replica = readReplicaSettings(settings, ensemble, { ...memory, isAudited: keys["audit.enable"] });
  const security = readSecurity(settings, ensemble.standalone);
  const admin = readAdmin(settings, replica.readOnlyMode, security.quorumTls);
  const idleSettings = judgeOtherKeys(settings);
  warnOfSwitches(settings);
  const lostOptions = judgeJavaOptions(settings, sources.file, sources.env ?? {});
  if (!ensemble.client && !security.secureClient) {
    const problem = `${source} sets no clientPort, so no client can reach this server`;
    if (ensemble.standalone) throw new ConfigError(problem);
    settings.warnings.push(problem);
  }

  return {
    file: sources.file === undefined ? undefined : resolve(sources.file),
    dynamicFile: ensemble.dynamicFile,
    standalone: ensemble.standalone,
    replica,
    memory,
    security,
    admin,
    audit: keys["audit.enable"],
    auditFile: keys["zabra.audit.file"],
    dataDir,
    dataLogDir,
    dataFolder: join(dataDir, "zabra"),
    logFolder: join(dataLogDir, "zabra"),
    createDirs: keys["datadir.autocreate"],
    forceSync: !keys.forceSync,
    takeover: { trustEmptySnapshot: keys["snapshot.trust.empty"], emulate353TTLNodes: keys.emulate353TTLNodes },
    client: ensemble.client,
    listenBacklog: keys.clientPortListenBacklog > 0 ? keys.clientPortListenBacklog : LARGEST_BACKLOG,
    quorumListenOnAllIPs: keys.quorumListenOnAllIPs,
    ipv4Only: keys["java.net.preferIPv4Stack"],
    connectTimeout: keys.cnxTimeout,
    warnings: settings.warnings,
    lostOptions,
    idleSettings,
    purgesUnasked: !settings.has("autopurge.purgeInterval"),
  };
}

/** Weakest first. As in ZooKeeper, zoo.cfg overrules `-Dzookeeper.key`, and a bare `-Dkey` overrules zoo.cfg. */
function entriesOf({ file, defines = [], definesOrigin, env = {} }: ConfigSources): Entry[] {
  const options = [...environmentEntries(env), ...defines.map((define) => defineEntry(define, definesOrigin))];
  const prefix = /^zookeeper\./i;
  const withoutPrefix = (entry: Entry): Entry => ({
    ...entry,
    key: entry.key.replace(prefix, ""),
    prefixed: true,
    tidied: entry.tidied || !entry.key.startsWith("zookeeper."),
  });
  return [
    ...options.filter(({ key }) => prefix.test(key)).map(withoutPrefix),
    ...(file === undefined ? [] : fileEntries(file)),
    ...options.filter(({ key }) => !prefix.test(key)),
  ];
}
