/** What a tired operator does to a server's files. It happens out of the ensemble's sight, in a world of its own. */

import type { Membership } from "../../src/contracts/membership.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { Cluster, memberOf } from "./cluster.ts";
import { markHarmed } from "./damage.ts";
import type { Server } from "./server.ts";
import { World } from "./world.ts";

export type DiskImage = Map<string, Buffer>;

const PATIENCE_MS = 5000;
const DEAF_LINK = { address: "aside", port: 0, send: () => true, pause() {}, resume() {}, end() {}, destroy() {} };

export function imageOf({ disk }: Server): DiskImage {
  return new Map([...disk.files()].map(([name, bytes]) => [name, Buffer.from(bytes)]));
}

export function putImage(server: Server, image: DiskImage): void {
  server.kill();
  server.disk.medium.wipe();
  for (const [name, bytes] of image) server.disk.medium.put(server.disk.pathOf(name), name, bytes);
}

/** Starts servers from these images. No check watches them, since their history is not the ledger's. */
function startAside(home: Cluster, membership: Membership, images: Map<number, DiskImage>): Cluster {
  const aside = new Cluster(new World(home.world.dice.below(2 ** 30)), { ...home.settings, readOnlyMode: false });
  aside.observe = aside.onLog = () => {};
  for (const [id, image] of images) {
    const server = aside.addServer(id, membership);
    server.health = "harmed";
    putImage(server, image);
    server.start();
  }
  return aside;
}

/** Each write opens a session. */
function writeAside(aside: Cluster, writes: number): void {
  aside.await("the servers aside to serve", PATIENCE_MS, () => aside.servers.every(({ isServing }) => isServing));
  const frame = new Writer().int(0).int(0).long(0n).int(100_000).long(0n).buffer(Buffer.alloc(16)).endSized(0);
  for (let left = writes; left > 0; left--) {
    const { process } = aside.leader ?? aside.servers[0];
    process?.enter(() => process.replica.acceptClient(DEAF_LINK, DEAF_LINK).data(Buffer.from(frame.written())));
    aside.world.run(20);
  }
  aside.world.run(100);
}

function putBackForked(server: Server, aside: Cluster, what: string): void {
  putImage(server, imageOf(aside.servers.find(({ id }) => id === server.id) as Server));
  markHarmed(server, what);
  server.isForked = true;
  server.cluster.world.count("forked history");
}

/** It is started once without its server lines. Returns what it logged there. */
export function runAlone(server: Server, writes: number): string[] {
  const members = [{ ...memberOf(server.id), addresses: [] }];
  const alone = { version: 0n, members, groups: new Map(), weights: new Map() };
  const aside = startAside(server.cluster, alone, new Map([[server.id, imageOf(server)]]));
  writeAside(aside, writes);
  putBackForked(server, aside, "it has been run alone");
  return aside.servers[0].logged;
}

/** A quorum is started from old disk images and goes on from there. This server keeps the result. */
export function runFromImages(server: Server, images: Map<number, DiskImage>, writes: number): void {
  const aside = startAside(server.cluster, server.settings.membership, images);
  writeAside(aside, writes);
  putBackForked(server, aside, "it has been run from old disk images");
}

/** It is started once with a dataLogDir that holds nothing, while no leader is within its reach. */
export function startWithWrongLogFolder(server: Server): void {
  const files = [...imageOf(server)];
  const isLog = ([name]): boolean => name.includes(".log");
  const withoutLog = new Map(files.filter((file) => !isLog(file)));
  const aside = startAside(server.cluster, server.settings.membership, new Map([[server.id, withoutLog]]));
  aside.world.run(100);
  aside.servers[0].stop();
  aside.world.run(100);
  putImage(server, new Map([...imageOf(aside.servers[0]), ...files.filter(isLog)]));
  server.cluster.world.count("wrong dataLogDir");
}
