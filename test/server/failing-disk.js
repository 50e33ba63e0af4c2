// Loaded into a server with --import. While the file named by BROKEN_FLAG exists, the call named by BROKEN_CALL fails.
import fs from "node:fs";
import { failSyncs } from "./failing-syncs.js";

const { BROKEN_CALL: call, BROKEN_FLAG: flag } = process.env;
const isBroken = () => fs.existsSync(flag);

if (call === "fdatasync") failSyncs(isBroken);
else {
  const real = fs[call];
  fs[call] = (...args) =>
    isBroken() ? void setImmediate(args.at(-1), new Error("ENOSPC: no space left on device, write")) : real(...args);
}
