import type { Client } from "../client/index.ts";
import { checkPath } from "./arguments.ts";

/** A recipe keeps its nodes at and below one path. Making one sends nothing, and refuses a bad path. */
export abstract class Recipe {
  constructor(
    protected readonly zk: Client,
    readonly path: string,
  ) {
    checkPath(path);
  }
}
