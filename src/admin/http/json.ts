import { printable } from "../../base/printable.ts";
import { Decimal } from "../summary.ts";

/** An object whose fields are found as they are written. */
export class Fields {
  constructor(readonly entries: Iterable<readonly [string | number | bigint, unknown]>) {}
}

/**
 * JSON in pieces, so that a long answer is never held whole. A bigint is a number with all its digits, and any
 * iterable is an array. The layout is that of ZooKeeper's answers, which scripts search with grep.
 */
export function* jsonPieces(value: unknown, indent = ""): Generator<string> {
  if (typeof value === "bigint" || value instanceof Decimal) yield String(value);
  else if (typeof value !== "object" || value === null) yield printable(JSON.stringify(value ?? null));
  else if (Symbol.iterator in value) {
    let separator = "";
    yield "[";
    for (const item of value as Iterable<unknown>) {
      yield `${separator} `;
      yield* jsonPieces(item, indent);
      separator = ",";
    }
    yield " ]";
  } else {
    let separator = "";
    yield "{";
    for (const [name, field] of value instanceof Fields ? value.entries : Object.entries(value)) {
      yield `${separator}\n${indent}  ${printable(JSON.stringify(String(name)))} : `;
      yield* jsonPieces(field, `${indent}  `);
      separator = ",";
    }
    yield separator ? `\n${indent}}` : " }";
  }
}
