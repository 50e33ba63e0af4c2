import type { Link, LinkHandler, PeerPort } from "../contracts/host.ts";
import type { Context } from "./context.ts";
import { type Message, type MessageOf, OLDEST_PROTOCOL_VERSION } from "./messages.ts";
import { PeerError, PeerLink } from "./peer-link.ts";

const MAX_UNGREETED_LINKS = 256;

export interface Arrivals {
  /** A server has said hello on either port. */
  greeted(hello: MessageOf<"hello">): void;
  subscribed(link: PeerLink, hello: MessageOf<"hello">): void;
  /** Returns whether the link is taken. */
  joined(link: PeerLink, hello: MessageOf<"hello">, info: MessageOf<"followerInfo">): boolean;
}

/** Keeps the links that other servers have dialled, until they have said who they are and what they want. */
export class PeerAcceptor {
  private readonly ungreeted = new Set<PeerLink>();

  constructor(
    private readonly context: Context,
    private readonly arrivals: Arrivals,
  ) {}

  accept(port: PeerPort, socket: Link): LinkHandler {
    let hello: MessageOf<"hello"> | undefined;
    const message = (received: Message): void => {
      if (received.type === "hello") {
        hello = this.checked(received, socket);
        this.arrivals.greeted(hello);
        if (port === "quorum") return;
        this.ungreeted.delete(link);
        this.arrivals.subscribed(link, hello);
        return;
      }
      const isTaken = hello && received.type === "followerInfo" && this.arrivals.joined(link, hello, received);
      if (isTaken) this.ungreeted.delete(link);
      else this.dismiss(link);
    };
    const link = PeerLink.accept(this.context, socket, { message, closed: () => this.ungreeted.delete(link) });
    this.ungreeted.add(link);
    // The oldest link goes, so that a crowd of idle connections keeps no peer out.
    if (this.ungreeted.size > MAX_UNGREETED_LINKS) this.dismiss(this.ungreeted.values().next().value as PeerLink);
    return link;
  }

  dismissSilent(): void {
    const { awake, settings } = this.context;
    for (const link of this.ungreeted) if (awake.now() - link.heardAt > settings.leaderTimeout) this.dismiss(link);
  }

  dismissAll(): void {
    for (const link of this.ungreeted) this.dismiss(link);
  }

  private checked(hello: MessageOf<"hello">, socket: Link): MessageOf<"hello"> {
    if (hello.version < OLDEST_PROTOCOL_VERSION) {
      throw new PeerError(`speaks protocol version ${hello.version}, which is too old`);
    }
    if (hello.id === this.context.settings.serverId) throw new PeerError(`has this server's own id, ${hello.id}`);
    if (socket.mayBe?.(hello.id) === false) throw new PeerError(`is not entitled to speak as server ${hello.id}`);
    return hello;
  }

  private dismiss(link: PeerLink): void {
    link.destroy();
    this.ungreeted.delete(link);
  }
}
