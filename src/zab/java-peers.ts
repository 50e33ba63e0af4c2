import type { AwakeClock } from "../base/awake-clock.ts";

export const JAVA_PEER =
  "is an Apache ZooKeeper server. Zabra and Java servers cannot share an ensemble as voters: start Zabra with --standby, or " +
  "else stop them all first";

/** A Java server that still runs is heard from several times within this. */
const REMEMBERED_MS = 15_000;

/** A server beside Java ones finds no quorum. Its operator must be told that, and not that the others may be lost. */
export class JavaPeers {
  private latest: { readonly address: string; readonly at: number } | undefined = undefined;

  constructor(private readonly awake: AwakeClock) {}

  get explanation(): string | undefined {
    const { latest } = this;
    return latest && this.awake.now() - latest.at < REMEMBERED_MS
      ? `the peer at ${latest.address} ${JAVA_PEER}`
      : undefined;
  }

  heard(address: string): void {
    this.latest = { address, at: this.awake.now() };
  }
}
