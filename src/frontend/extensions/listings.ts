import { Code, Permission } from "../../protocol/codes.ts";
import { NO_CURSOR } from "../../protocol/extensions.ts";
import type { Database } from "../../state/database.ts";
import { Field, NO_NODE } from "../../tree/nodes.ts";
import type { Call } from "../call.ts";
import type { Connection } from "../connection.ts";

/** A page ends after the child that takes it past this. */
const PAGE_BYTES = 256 * 1024;
/** Beyond this, a connection's least recently used cursor is dropped. */
const MAX_CURSORS = 1024;

interface Cursor {
  /** The child that is to come next. */
  node: number;
}

/**
 * Lists children in pages. A cursor follows the list of siblings and steps aside when its node is deleted, so a page
 * costs only its own size. New children join the list behind all cursors.
 */
export class Listings {
  private readonly byConnection = new Map<Connection, Map<number, Cursor>>();
  private readonly byNode = new Map<number, Set<Cursor>>();
  private lastId = NO_CURSOR;

  constructor(private readonly database: Pick<Database, "tree">) {}

  connectionClosed(connection: Connection): void {
    for (const id of this.byConnection.get(connection)?.keys() ?? []) this.take(connection, id);
  }

  handle(call: Call): number {
    const { body, connection } = call;
    const { nodes } = call.tree;
    const parent = call.readNode();
    const [id, limit, withData] = [body.int(), body.int(), body.bool()];
    const resumed = id === NO_CURSOR ? undefined : this.take(connection, id);
    if (limit < 0 || (id !== NO_CURSOR && resumed === undefined)) return Code.BadArguments;
    let child = resumed ?? (parent === NO_NODE ? NO_NODE : nodes.get(parent, Field.firstChild));
    // A listing whose last children have gone is complete, even if their parent went too.
    if (resumed !== NO_NODE) {
      if (parent === NO_NODE) return Code.NoNode;
      if (!call.permits(parent, Permission.read)) return Code.NoAuth;
      if (child !== NO_NODE && nodes.get(child, Field.parent) !== parent) return Code.BadArguments;
    }

    const out = call.reply();
    const countAt = out.reserve(4);
    let count = 0;
    for (; child !== NO_NODE && count < limit && out.length - countAt < PAGE_BYTES; count++) {
      nodes.writeName(child, out);
      if (withData) {
        const isReadable = call.permits(child, Permission.read);
        out.bool(isReadable);
        if (isReadable) nodes.writeData(child, out);
        if (isReadable) nodes.writeStat(child, out);
      }
      child = nodes.get(child, Field.nextSibling);
    }
    out.view.setInt32(countAt, count);
    out.int(child === NO_NODE || limit === 0 ? NO_CURSOR : this.keep(connection, child));
    return Code.Ok;
  }

  private keep(connection: Connection, node: number): number {
    const cursors = this.byConnection.get(connection) ?? new Map<number, Cursor>();
    const cursor = { node };
    this.lastId = (this.lastId % (2 ** 31 - 1)) + 1;
    this.byConnection.set(connection, cursors.set(this.lastId, cursor));
    this.place(cursor);
    if (cursors.size > MAX_CURSORS) this.take(connection, cursors.keys().next().value as number);
    this.database.tree.nodes.beforeDetach = this.stepAside;
    return this.lastId;
  }

  /** Forgets a cursor, and returns its node. */
  private take(connection: Connection, id: number): number | undefined {
    const cursors = this.byConnection.get(connection);
    const cursor = cursors?.get(id);
    if (!cursors || !cursor) return undefined;
    cursors.delete(id);
    if (cursors.size === 0) this.byConnection.delete(connection);
    const others = this.byNode.get(cursor.node);
    if (others?.delete(cursor) && others.size === 0) this.byNode.delete(cursor.node);
    if (this.byConnection.size === 0) this.database.tree.nodes.beforeDetach = undefined;
    return cursor.node;
  }

  private place(cursor: Cursor): void {
    this.byNode.set(cursor.node, (this.byNode.get(cursor.node) ?? new Set<Cursor>()).add(cursor));
  }

  private readonly stepAside = (node: number): void => {
    const cursors = this.byNode.get(node);
    if (!cursors) return;
    this.byNode.delete(node);
    for (const cursor of cursors) {
      cursor.node = this.database.tree.nodes.get(node, Field.nextSibling);
      this.place(cursor);
    }
  };
}
