/** A namespace is the first name in a path. Clients choose them, so the figures by namespace have a bound. */

export const MAX_NAMESPACES = 50;
/** It stands for the namespaces past the bound, and for those whose names could not be part of a key in `mntr`. */
export const OTHER = "_other";

/** Undefined for the root. */
export function namespaceOf(path: string): string | undefined {
  return path.length < 2 ? undefined : (/^\/([\w.-]{1,64})(?:\/|$)/.exec(path)?.[1] ?? OTHER);
}

export class ByNamespace<Figure> {
  readonly figures = new Map<string, Figure>();

  constructor(private readonly make: () => Figure) {}

  get isFull(): boolean {
    return this.figures.size >= MAX_NAMESPACES;
  }

  at(path: string): Figure | undefined {
    const name = namespaceOf(path);
    if (name === undefined) return undefined;
    const key = this.isFull && !this.figures.has(name) ? OTHER : name;
    // The key is copied, since a part of a string keeps all of it alive.
    if (!this.figures.has(key)) this.figures.set(Buffer.from(key).toString(), this.make());
    return this.figures.get(key);
  }
}
