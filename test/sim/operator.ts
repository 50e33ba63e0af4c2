/** Changes of membership during a random run: by `reconfig`, or by editing zoo.cfg and restarting servers in turn. */
import type { Member, Membership } from "../../src/contracts/membership.ts";
import { formatMember, formatMembership } from "../../src/contracts/membership-text.ts";
import { type Cluster, memberOf } from "./cluster.ts";
import type { Faults } from "./faults.ts";
import { isMajority } from "./ledger.ts";
import type { Dice } from "./world.ts";

const MAX_SERVERS = 7;

/** The same voters in up to three groups, with weights. */
export function grouped(membership: Membership, dice: Dice): Membership {
  const voters = membership.members.filter(({ role }) => role === "participant").map(({ id }) => id);
  const count = Math.min(voters.length, dice.pick([1, 2, 3, 3]));
  const groups = new Map(Array.from({ length: count }, (_, at) => [at + 1, voters.filter((_, i) => i % count === at)]));
  const weights = new Map(voters.map((id, at) => [id, at === 0 ? 1 : dice.pick([0, 1, 1, 1, 2, 3])]));
  return { ...membership, groups, weights };
}

export class Operator {
  private readonly dice: Dice;

  constructor(
    private readonly cluster: Cluster,
    private readonly faults: Faults,
    /** What zoo.cfg says. */
    private configured: Membership,
  ) {
    this.dice = cluster.world.dice;
    faults.memberships.push(configured);
  }

  get membership(): Membership {
    return this.cluster.ledger.membership ?? this.configured;
  }

  /** Adds, removes, promotes, demotes or moves some servers. */
  reconfigure(): void {
    const { dice, cluster } = this;
    const membership = cluster.leader?.replica?.replication.history.membership;
    const client = cluster.clients.find(({ isConnected, isPaused }) => isConnected && !isPaused);
    if (!client || !membership) return;
    if (cluster.servers.length < MAX_SERVERS && dice.chance(cluster.servers.length < 3 ? 0.7 : 0.2)) {
      this.addServer(membership.groups.size > 0 ? "observer" : "participant");
      return;
    }
    const first = (dice.chance(0.3) && cluster.leader) || dice.pick(cluster.servers);
    const changed = cluster.servers.filter((server) => server === first || dice.chance(0.25)).map(({ id }) => id);
    const leaving = changed.filter((id) => membership.members.some((one) => one.id === id) && dice.chance(0.5));
    const joining = changed
      .filter((id) => !leaving.includes(id))
      .map((id) => memberOf(id, dice.chance(0.75) ? "participant" : "observer", dice.pick([2888, 2888, 2889])));
    const members = [...membership.members.filter(({ id }) => !changed.includes(id)), ...joining];
    const plain = { version: 0n, members: members.sort((a, b) => a.id - b.id), groups: new Map(), weights: new Map() };
    const isWhole = membership.groups.size > 0 || dice.chance(0.3);
    const next = isWhole && dice.chance(0.4) ? grouped(plain, dice) : plain;
    if (!this.spares(next)) return;
    this.faults.memberships.push(next);
    const lines = joining.map((member) => `server.${member.id}=${formatMember(member)}`);
    const whole = formatMembership(next)
      .replace(/\nversion=.*/, "")
      .replaceAll("\n", ",");
    // The version keeps it from being applied to another membership, with an outcome that the faults did not reckon with.
    const change = isWhole ? { whole } : { joining: lines.join(), leaving: leaving.join() };
    client.send({ type: "reconfig", version: membership.version, ...change });
  }

  /** One voter at a time, so that any old quorum meets any new one. */
  grow(): void {
    const { servers, ledger } = this.cluster;
    const stale = servers.filter(({ replica }) => replica && replica.settings.membership !== this.configured);
    if (stale.length > 0) this.dice.pick(stale).stop();
    else if (servers.length < MAX_SERVERS && ledger.last > 0n && servers.every(({ health }) => health === "sound")) {
      this.configured = this.addServer("participant");
      this.faults.memberships.push(this.configured);
      for (const server of servers) server.settings = { ...server.settings, membership: this.configured };
      this.cluster.world.count("static growth");
    }
  }

  /** Its own file lists it beside the members. */
  private addServer(role: Member["role"]): Membership {
    const id = this.cluster.servers.length + 1;
    const own = { ...this.membership, version: 0n, members: [...this.membership.members, memberOf(id, role)] };
    this.cluster.addServer(id, own).start();
    return own;
  }

  /** While a server has lost its data, an operator makes a quorum depend neither on it nor on one that has none yet. */
  private spares(next: Membership): boolean {
    const { servers } = this.cluster;
    const isAnyHarmed = servers.some(({ health }) => health === "harmed");
    const ids = servers.filter(({ health }) => health === "sound" || !isAnyHarmed).map(({ id }) => id);
    return isMajority(next, ids);
  }
}
