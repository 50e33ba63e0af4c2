import { afterAll, afterEach, beforeAll } from "vitest";
import { digestId } from "../../src/auth/digest.ts";
import { askControl, listSessions } from "../../src/client/control.ts";
import { type Client, type ConnectOptions, connect } from "../../src/client/index.ts";
import { createLog } from "../../src/host/log.ts";
import type { ControlApi, Question } from "../../src/protocol/control.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { type Ensemble, startEnsemble } from "../../src/testing/index.ts";
import { until } from "../support/until.ts";

export const login = (name: string) => ({ auth: [{ scheme: "digest", credentials: `${name}:secret` }] });
export const idOf = (zk: Client) => hex(zk.sessionId);

/** Three servers for all tests of a file. `oncall` is an operator, and `root` the super user. */
export class Scene {
  ensemble!: Ensemble;
  readonly log: string[] = [];
  private clients: Client[] = [];

  constructor() {
    beforeAll(async () => {
      const settings = {
        "zabra.operator.oncall": `digest:${digestId("oncall:secret")}`,
        "DigestAuthenticationProvider.superDigest": digestId("root:secret"),
      };
      const log = createLog({ level: "info", format: "text", write: (line) => this.log.push(line) });
      this.ensemble = await startEnsemble({ settings, log });
    });
    afterEach(async () => {
      this.ensemble.heal();
      await Promise.all(this.clients.splice(0).map((zk) => zk.close()));
    });
    afterAll(() => this.ensemble.stop());
  }

  /** Without an index, it may use any server. */
  async client(options: ConnectOptions = {}, index?: number): Promise<Client> {
    const zk = await connect(
      (index === undefined ? this.ensemble : this.ensemble.servers[index]).connectString,
      options,
    );
    this.clients.push(zk);
    return zk;
  }

  operator(index?: number): Promise<Client> {
    return this.client({ ...login("oncall"), isOperatorTool: true }, index);
  }

  /** Each time with a new session, as the command line does. */
  async ask<Name extends keyof ControlApi>(name: Name, question: Question<Name>) {
    await using zk = await this.operator();
    return await askControl(zk, name, question);
  }

  async sessions(targets: string[] = [], path?: string) {
    await using zk = await this.operator();
    return (await listSessions(zk, targets, path)).sessions;
  }

  logged(pattern: string | RegExp): Promise<string> {
    return until(() => this.log.find((line) => line.match(pattern)));
  }

  /** Also waits until each server has heard that all have the feature. */
  async settled(): Promise<void> {
    for (const index of this.ensemble.servers.keys()) {
      await using zk = await this.operator(index);
      await until(() =>
        askControl(zk, "sessions", { targets: [] }).then(
          ({ missing }) => missing.length === 0,
          () => false,
        ),
      );
    }
  }
}
