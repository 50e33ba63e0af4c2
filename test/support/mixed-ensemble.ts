import { Ensemble, type EnsembleOptions } from "./ensemble.ts";
import type { ServerProcess } from "./server-process.ts";
import { until } from "./until.ts";

/** Real ZooKeeper servers, each with a Zabra standby that runs from the same zoo.cfg. */
export class MixedEnsemble implements AsyncDisposable {
  readonly standbys: ServerProcess[];

  private constructor(readonly ensemble: Ensemble) {
    this.standbys = ensemble.servers.map((server) => server.beside("--standby"));
  }

  /** Starts the ZooKeeper servers alone. */
  static async start(options: EnsembleOptions): Promise<MixedEnsemble> {
    return new MixedEnsemble(await Ensemble.start({ ...options, kind: "zookeeper" }));
  }

  get zooKeepers(): ServerProcess[] {
    return this.ensemble.servers;
  }

  get ports(): number[] {
    return this.zooKeepers.map(({ port }) => port);
  }

  standbyOf({ id }: ServerProcess): ServerProcess {
    return this.standbys[id - 1];
  }

  /** Starts the standbys that are not running, and waits until they have caught up. */
  async standBy(standbys = this.standbys, timeout?: number): Promise<void> {
    const starting = standbys.filter(({ running }) => !running);
    await Promise.all(starting.map((standby) => logs(standby, /Standing by at zxid/, () => standby.start(), timeout)));
  }

  /** Stops a ZooKeeper, and waits until its standby has the ports. */
  changeOver(zooKeeper: ServerProcess): Promise<void> {
    return logs(this.standbyOf(zooKeeper), /Zabra has its ports/, () => zooKeeper.stop());
  }

  /** The ZooKeeper servers that run, in the order in which to stop them. */
  async followersFirst(): Promise<ServerProcess[]> {
    const running = this.zooKeepers.filter((server) => server.running);
    const leader = await this.ensemble.leader(running);
    return [...running.filter((server) => server !== leader), leader];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.standbys.map((standby) => standby.kill()));
    await this.ensemble.close();
  }
}

/** Waits until the server logs a line that it had not logged before `act`. */
export async function logs(server: ServerProcess, line: RegExp, act: () => unknown, timeout = 60_000): Promise<void> {
  const seen = server.log().length;
  await act();
  await until(() => {
    if (line.test(server.log().slice(seen))) return true;
    if (!server.running) throw new Error("it is not running");
  }, timeout).catch((cause) => {
    throw new Error(`server ${server.id} has not logged ${line}:\n${server.log().slice(-3000)}`, { cause });
  });
}
