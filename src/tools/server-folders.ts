import { promisify } from "node:util";
import type { DataDirs } from "../apache/folders.ts";
import type { Host } from "../contracts/host.ts";
import type { Job } from "../storage/jobs.ts";

/** One server's folders: the two that zoo.cfg names, and Zabra's own inside them. */
export interface ServerFolders extends DataDirs, Pick<Host, "clock" | "random" | "dataFolder" | "logFolder"> {}

export async function complete<T>(job: Job<T>): Promise<T> {
  for (let step = job.next(); ; step = job.next()) {
    if (step.done) return step.value;
    await promisify(step.value)();
  }
}
