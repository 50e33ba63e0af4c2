/** A server's folders on the real disk, for work that is done while no server runs on them. */
import { existsSync } from "node:fs";
import type { Config } from "../config/config.ts";
import type { DiskFile } from "../contracts/host.ts";
import { NodeClock, nodeRandom } from "../host/clock.ts";
import { NodeFolder } from "../host/disk.ts";
import { Guard } from "../host/guard.ts";
import type { ServerFolders } from "./server-folders.ts";

export type SitePaths = Pick<Config, "dataDir" | "dataLogDir" | "dataFolder" | "logFolder">;

/** It needs no right to write, and is empty if it is missing. */
export class ReadOnlyFolder extends NodeFolder {
  override list(): string[] {
    return existsSync(this.path) ? super.list() : [];
  }

  override open(name: string): DiskFile {
    return this.openFile(name, "r");
  }
}

export function openFolders(paths: SitePaths, access: "read" | "write"): ServerFolders {
  const Folder = access === "read" ? ReadOnlyFolder : NodeFolder;
  const guard = new Guard((cause) => {
    throw cause;
  });
  return {
    dataDir: paths.dataDir,
    dataLogDir: paths.dataLogDir,
    dataFolder: new Folder(paths.dataFolder),
    logFolder: new Folder(paths.logFolder),
    clock: new NodeClock(guard),
    random: nodeRandom,
  };
}
