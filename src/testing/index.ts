import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { warnOfUnknownOptions } from "../client/warnings.ts";
import type { Ensemble, EnsembleOptions } from "./ensemble.ts";
import { LocalEnsemble } from "./local-ensemble.ts";

export type { Ensemble, EnsembleOptions, EnsembleServer } from "./ensemble.ts";
export type { LoseReplyOptions, LostReply } from "./session-faults.ts";

/**
 * Starts a throwaway ensemble inside this process, on free ports of 127.0.0.1.
 *
 * @example
 * await using ensemble = await startEnsemble({ size: 3 });
 * await using zk = await connect(ensemble.connectString);
 * await (await ensemble.leader()).stop();
 */
export async function startEnsemble(options: EnsembleOptions = {}): Promise<Ensemble> {
  warnOfUnknownOptions("startEnsemble", options, ["size", "observers", "settings", "log", "authProviders"]);
  const { size = 3, observers = 0 } = options;
  if (!Number.isInteger(size) || !Number.isInteger(observers) || size < 1 || observers < 0 || size + observers > 32) {
    throw new RangeError(`An ensemble takes 1 to 32 servers, not size ${size} with ${observers} observers`);
  }
  const ownOptions = { ...options, settings: { ...options.settings }, authProviders: options.authProviders?.slice() };
  for (let attempt = 1; ; attempt++) {
    const ensemble = new LocalEnsemble(await mkdtemp(join(tmpdir(), "zabra-")), size);
    try {
      await ensemble.found(size + observers, ownOptions);
      return ensemble;
    } catch (error) {
      await ensemble.stop();
      // Another process can take a port between the probe and the start.
      const lostPort = (error as { cause?: NodeJS.ErrnoException }).cause?.code === "EADDRINUSE";
      if (!lostPort || attempt === 3) throw error;
    }
  }
}
