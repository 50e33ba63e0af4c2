// Loaded into a command with --import. Before each call that changes a file, it copies the folder named by
// CRASH_SUBJECT into a numbered one under CRASH_IMAGES: that is what a kill at this moment would leave.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";

const { CRASH_SUBJECT: subject, CRASH_IMAGES: images } = process.env;
const CALLS = ["copyFile", "link", "mkdir", "rename", "rm", "unlink", "writeFile", "writev", "fdatasync", "open"];
const isSocket = (path) => fs.statSync(path).isSocket();
let count = 0;
let isCopying = false;

function takeImage() {
  if (isCopying) return;
  isCopying = true;
  fs.cpSync(subject, join(images, String(count++)), { recursive: true, filter: (path) => !isSocket(path) });
  isCopying = false;
}

for (const [module, suffix] of [
  [fs, ""],
  [fs, "Sync"],
  [fs.promises, ""],
]) {
  for (const name of CALLS.map((call) => call + suffix)) {
    const real = module[name];
    if (!real) continue;
    module[name] = (...args) => {
      if (typeof args[0] === "number" || String(args[0]).startsWith(subject)) takeImage();
      return real(...args);
    };
  }
}
syncBuiltinESMExports();
process.on("exit", takeImage);
