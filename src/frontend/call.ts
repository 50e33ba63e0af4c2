import type { Authority } from "../auth/authority.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";
import type { Database } from "../state/database.ts";
import { NO_NODE } from "../tree/nodes.ts";
import type { Tree } from "../tree/tree.ts";
import type { Connection } from "./connection.ts";
import type { Serving } from "./serving.ts";

/** Answers a request that changes nothing, and returns its code. It decodes all of the body before it replies. */
export type Handler = (call: Call) => number;

/** A handler returns this when it will answer later by itself, out of turn. */
export const ANSWERED_LATER = 1;

/** The request that is being answered. One object serves them all in turn, so keep nothing of it. */
export class Call {
  connection!: Connection;
  body!: Reader;
  xid = 0;
  /** Where the reply starts, once it has begun. */
  private replyStart = -1;
  private pathStart = 0;
  private pathLength = 0;

  constructor(
    private readonly database: Pick<Database, "tree">,
    private readonly authority: Authority,
    /** A handler calls this in each round of a long loop. */
    readonly pulse: () => void,
    readonly serving: Serving,
  ) {}

  get replyBytes(): number {
    return this.replyStart < 0 ? 0 : this.connection.output.writer.length - this.replyStart;
  }

  get tree(): Tree {
    return this.database.tree;
  }

  /** The path that `readNode` last read, as a byte string. */
  get path(): string {
    return this.body.bytes.toString("latin1", this.pathStart, this.pathStart + this.pathLength);
  }

  begin(connection: Connection, xid: number, body: Reader): void {
    this.connection = connection;
    this.xid = xid;
    this.body = body;
    this.replyStart = -1;
  }

  /** Reads a path from the body, and looks it up without making a string of it. */
  readNode(): number {
    const { body } = this;
    this.pathLength = body.span();
    if (this.pathLength < 0) throw new MalformedError("the path is null");
    this.pathStart = body.offset - this.pathLength;
    return this.tree.nodes.find(body.view, this.pathStart, this.pathLength);
  }

  permits(node: number, permission: number): boolean {
    if (node === NO_NODE) return false;
    const acl = this.tree.acl(node);
    return acl.wire === "" || this.authority.permits(acl.entries, permission, this.connection.login.identities);
  }

  /** Begins a successful reply, and returns where its body goes. Events that are to precede it must have been sent. */
  reply(): Writer {
    const { output } = this.connection;
    this.replyStart = output.beginReply(this.xid, 0);
    return output.writer;
  }

  /** Ends the reply that the handler has begun, or writes one that has only the code. */
  finish(code: number): void {
    const { output } = this.connection;
    if (this.replyStart < 0) this.replyStart = output.beginReply(this.xid, code);
    output.writer.endSized(this.replyStart);
  }
}
