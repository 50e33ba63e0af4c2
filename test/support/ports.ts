import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

export const HOST = "127.0.0.1";
/** `fetch` and browsers refuse these, since they belong to other protocols. */
const BLOCKED_PORTS = [4045, 4190, 5060, 5061, 6000, 6566, 6665, 6666, 6667, 6668, 6669, 6679, 6697];

/**
 * A TCP port that stays ours while its server restarts. It lies below the ephemeral range and that of `zabra/testing`,
 * so neither takes it. Its UDP twin stays bound until this process ends, which tells parallel test files that it is taken.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 1000; attempt++) {
    const port = randomInt(4000, 8000);
    if (BLOCKED_PORTS.includes(port)) continue;
    const claim = createSocket("udp4").unref();
    try {
      await once(claim.bind(port, HOST), "listening");
      const probe = createServer().listen(port, HOST);
      await once(probe, "listening");
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      claim.close();
      if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    }
  }
  throw new Error("found no free port");
}
