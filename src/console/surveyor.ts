import type { ConnectionOptions } from "node:tls";
import { parseConnectString } from "../client/address.ts";
import { targetsInConfig } from "../client/members.ts";
import { askSrvr, type ServerState } from "../client/srvr.ts";
import type { Address } from "../contracts/membership.ts";
import { formatAddress } from "../contracts/membership-text.ts";
import { distance, hex } from "../protocol/zxid.ts";
import { RecentLatency } from "./latency.ts";
import type { Link } from "./link.ts";
import type { Survey } from "./messages.ts";

type Server = Address & { readonly id?: number };

const FRESH_MS = 200;
const DISCOVERY_EVERY_MS = 10_000;

/** Asks every server `srvr`. Pages that ask at about the same time share the answers. */
export class Surveyor {
  private readonly named: Address[];
  private servers: Server[];
  private latest?: Promise<Survey>;
  private discoverAt = 0;
  private readonly latencies = new WeakMap<Server, RecentLatency>();

  constructor(
    connectString: string,
    private readonly tls: ConnectionOptions | undefined,
    private readonly link: Link,
  ) {
    this.named = parseConnectString(connectString).servers;
    this.servers = this.named;
  }

  survey(): Promise<Survey> {
    this.latest ??= this.sample().finally(() => setTimeout(() => (this.latest = undefined), FRESH_MS).unref());
    return this.latest;
  }

  private async sample(): Promise<Survey> {
    // The roles matter most when there is no quorum, and so no session to read the membership with.
    await this.discover().catch(() => {});
    const time = Date.now();
    const states = await this.ask(this.servers);
    const newest = states.find(({ role }) => role === "leader")?.zxid;
    const servers = states.map(({ zxid, ...state }, index) => ({
      ...state,
      ...(zxid !== undefined && this.latencyOf(this.servers[index]).read()),
      id: this.servers[index].id,
      address: formatAddress(this.servers[index]),
      zxid: zxid === undefined ? undefined : hex(zxid),
      lag: zxid === undefined || newest === undefined ? undefined : distance(zxid, newest),
    }));
    return { time, servers };
  }

  private latencyOf(server: Server): RecentLatency {
    const latency = this.latencies.get(server) ?? new RecentLatency({ host: server.host, port: server.port }, this.tls);
    this.latencies.set(server, latency);
    return latency;
  }

  private async discover(): Promise<void> {
    const zk = this.link.client;
    if (zk?.state !== "connected" || performance.now() < this.discoverAt) return;
    this.discoverAt = performance.now() + DISCOVERY_EVERY_MS;
    const { data } = await zk.getConfig({ signal: AbortSignal.timeout(1000) });
    const members = targetsInConfig(data.toString(), this.named[0].port, Boolean(this.tls)) as Server[];
    if (members.length < 2 || JSON.stringify(members) === JSON.stringify(this.servers)) return;
    // From outside a container network, say, the members' own addresses lead nowhere.
    void this.ask(members).then((states) => {
      if (states.some(({ zxid }) => zxid !== undefined)) this.servers = members;
    });
  }

  private ask(servers: readonly Server[]): Promise<ServerState[]> {
    return Promise.all(servers.map(({ host, port }) => askSrvr({ host, port }, this.tls)));
  }
}
