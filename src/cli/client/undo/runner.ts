/**
 * Carries out a plan. Each round's multi also raises the version of a progress node, so a round takes effect exactly
 * once, whether a reply is lost, the command is killed and resumed, or two resume it at once.
 */
import { ignore } from "../../../client/errors.ts";
import {
  ACL,
  type Acl,
  BadVersionError,
  type Client,
  NoAuthError,
  NoChildrenForEphemeralsError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  type Operation,
  type Stat,
  type ZooKeeperError,
} from "../../../client/index.ts";
import { childPath } from "../../../protocol/paths.ts";
import { hex } from "../../../protocol/zxid.ts";
import { inBatches } from "../batches.ts";
import { showProgress } from "../output.ts";
import { type Plan, roundsOf } from "./plan-file.ts";
import { type AclStep, isSameAcl, type Round, type Seen, type SetStep, type Step } from "./steps.ts";

const CONFLICTS = [BadVersionError, NodeExistsError, NoNodeError, NotEmptyError, NoChildrenForEphemeralsError];

/** The plan has been given up, because this node is no longer as the plan saw it. */
export class ChangedSincePlan extends Error {
  constructor(readonly path: string) {
    super(`${path} has changed since the plan was made`);
  }
}

const bytesOf = (value: string | null): Buffer | null => (value === null ? null : Buffer.from(value, "base64"));

/** A version alone would not tell a node from a new one at the same path. */
function checkSameNode({ path, czxid }: Seen, stat: Stat | null): void {
  if (!stat || (czxid !== undefined && czxid !== hex(stat.czxid))) throw new BadVersionError({ path });
}

export class Runner {
  private readonly name: string;
  private readonly progressPath: string;
  /** The ACL entry of the undo's own login, as the server hashes it. */
  private guard: Acl[] = [];

  constructor(
    private readonly zk: Client,
    private readonly plan: Plan,
  ) {
    this.name = `zabra-undo-${plan.id}`;
    this.progressPath = `/zookeeper/${this.name}`;
  }

  async logIn(): Promise<void> {
    if (this.plan.hasGuards) await this.zk.retry(() => this.zk.addAuth("digest", `${this.name}:${this.plan.password}`));
  }

  async begin(): Promise<void> {
    const { zk, plan } = this;
    const acl = plan.hasGuards ? [...ACL.creator, ...ACL.readOnly] : ACL.open;
    await zk.retry(() => zk.create(this.progressPath, plan.file, { acl }).catch(ignore(NodeExistsError)));
  }

  /** Undefined if the plan has ended, or was never begun on this ensemble. */
  roundsDone(): Promise<number | undefined> {
    const { zk } = this;
    return zk.retry(async () => (await zk.exists(this.progressPath, { consistency: "linearizable" }))?.version);
  }

  async runFrom(done: number): Promise<void> {
    const { zk, plan } = this;
    const { acl } = await zk.retry(() => zk.getACL(this.progressPath));
    this.guard = acl.filter(({ id }) => id.startsWith(`${this.name}:`));
    let index = 0;
    for await (const round of roundsOf(plan)) {
      if (index >= done) await this.runOnce(round, index);
      showProgress(`Done ${++index} of ${plan.rounds} rounds`);
    }
    await this.end();
  }

  private async runOnce(round: Round, index: number): Promise<void> {
    try {
      await this.zk.retry(() => this.attempt(round, index));
    } catch (error) {
      if (!CONFLICTS.some((kind) => error instanceof kind)) throw error;
      // A round that has taken effect already is in conflict with itself.
      const done = await this.roundsDone();
      if (done === undefined) throw new Error("Another run of this plan has ended it");
      if (done > index) return;
      await this.releaseAll();
      await this.end();
      throw new ChangedSincePlan((error as ZooKeeperError).path?.replace(`/${this.name}`, "") ?? this.plan.path);
    }
  }

  private async attempt({ separately, steps }: Round, index: number): Promise<void> {
    const { zk } = this;
    const progress: Operation = { op: "setData", path: this.progressPath, data: "", version: index };
    if (separately) await inBatches(steps, (step) => this.runAlone(step as SetStep | AclStep));
    else {
      const seen = steps.filter((step): step is Step & Seen => "czxid" in step);
      await Promise.all(seen.map(async (step) => checkSameNode(step, await zk.exists(step.path))));
    }
    await zk.multi([progress, ...(separately ? [] : steps.flatMap((step) => this.partsOf(step)))]);
  }

  private partsOf(step: Step): Operation[] {
    const { path } = step;
    if (step.op === "delete") return [{ op: "delete", path, version: step.version }];
    if (step.op === "set") return [{ op: "setData", path, data: bytesOf(step.value), version: step.version }];
    if (step.op === "create") {
      const { value, container, ttl, guarded } = step;
      const acl = guarded ? [...step.acl, ...this.guard] : step.acl;
      return [{ op: "create", path, data: bytesOf(value), acl, container, ttl }];
    }
    if (step.op !== "advance") throw new Error(`A multi cannot carry the step "${step.op}"`);
    const child = childPath(path, this.name);
    const pair: Operation[] = [
      { op: "create", path: child, acl: ACL.open },
      { op: "delete", path: child },
    ];
    return Array.from({ length: step.count }, () => pair).flat();
  }

  /** The progress node does not cover these, so each first looks whether it has been done. */
  private async runAlone(step: SetStep | AclStep): Promise<void> {
    const { zk } = this;
    const { path, version } = step;
    if (step.op === "set") {
      const [{ data, stat }, value] = [await zk.getData(path), bytesOf(step.value)];
      checkSameNode(step, stat);
      if (!value?.equals(data)) await zk.setData(path, value, { version });
    } else if (step.op === "acl") {
      const { acl, stat } = await zk.getACL(path);
      checkSameNode(step, stat);
      if (!isSameAcl(acl, step.acl)) await zk.setACL(path, step.acl, { version });
    } else await this.release(step);
  }

  /** A node that is gone, or hidden from the undo's own login, has no guard left. */
  private async release({ path, acl }: AclStep): Promise<void> {
    const now = await this.zk.getACL(path).catch(ignore(NoNodeError, NoAuthError));
    if (!now?.acl.some(({ id }) => id === this.guard[0].id)) return;
    await this.zk.setACL(path, acl, { version: now.stat.aversion }).catch(ignore(NoNodeError));
  }

  private async releaseAll(): Promise<void> {
    for await (const { steps } of roundsOf(this.plan)) {
      const releases = steps.filter((step): step is AclStep => step.op === "release");
      await inBatches(releases, (step) => this.zk.retry(() => this.release(step)));
    }
  }

  private end(): Promise<void> {
    return this.zk.retry(() => this.zk.delete(this.progressPath).catch(ignore(NoNodeError)));
  }
}
