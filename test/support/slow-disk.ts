import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ServerProcess } from "./server-process.ts";

const SOURCE = fileURLToPath(new URL("slow-disk.c", import.meta.url));

/** Slows the fsyncs of a server of either kind, from its next start on. It needs Linux and gcc. */
export class SlowDisk {
  private readonly control: string;

  constructor(server: ServerProcess) {
    const library = join(dirname(server.home), "slow-disk.so");
    if (!existsSync(library)) execFileSync("gcc", ["-shared", "-fPIC", "-o", library, SOURCE, "-ldl"]);
    this.control = join(server.home, "slow-disk");
    // With io_uring, Node's file calls would go round the C library.
    Object.assign(server.env, { LD_PRELOAD: library, SLOW_DISK: this.control, UV_USE_IO_URING: "0" });
  }

  slowBy(ms: number): void {
    writeFileSync(this.control, `${ms} `);
  }

  /** Returns how many calls were slowed. One that is under way still takes its time. */
  heal(): number {
    const slowed = readFileSync(this.control, "utf8").split(".").length - 1;
    rmSync(this.control);
    return slowed;
  }
}
