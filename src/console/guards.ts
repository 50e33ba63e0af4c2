/** Who may talk to the console. */
import { randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { formatAddress } from "../contracts/membership-text.ts";

export class Refusal extends Error {
  override readonly name = "Refusal";

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);
const hostnameOf = (host: string) => parseUrl(`http://${formatAddress({ host, port: 1 })}`)?.hostname;

export class Guards {
  readonly token = randomBytes(24).toString("base64url");
  private readonly hostnames: (string | undefined)[];

  constructor(hosts: readonly string[]) {
    this.hostnames = ["localhost", "127.0.0.1", "::1", ...hosts].map(hostnameOf);
  }

  /** The host check stops DNS rebinding. It passes any port, which a tunnel may have changed. */
  checkSource({ headers, socket }: IncomingMessage): void {
    const hostname = parseUrl(`http://${headers.host ?? ""}`)?.hostname;
    const reached = hostnameOf(socket.localAddress?.replace(/^::ffff:/, "") ?? "");
    if (!hostname || ![reached, ...this.hostnames].includes(hostname)) {
      throw new Refusal(403, "The console does not answer to this host name. To allow it, use --allow-host.");
    }
    if (headers.origin !== undefined && parseUrl(headers.origin)?.host !== headers.host) {
      throw new Refusal(403, "The console does not answer pages from other origins.");
    }
  }

  /** The token comes in a header, since a cookie would also go to every other port of the host. */
  checkToken({ headers }: IncomingMessage): void {
    const [given, wanted] = [headers.authorization ?? "", `Bearer ${this.token}`].map((text) => Buffer.from(text));
    if (given.length === wanted.length && timingSafeEqual(given, wanted)) return;
    throw new Refusal(401, "Open the address that was printed when the console started. It holds the token.");
  }
}
