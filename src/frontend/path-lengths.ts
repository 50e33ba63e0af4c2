/** The lengths of some paths, so that a change deep in the tree need not look up every ancestor among them. */
export class PathLengths {
  private readonly counts = new Map<number, number>();

  /** `path` and those of its ancestors that may be among them. */
  *candidatesFor(path: string): Generator<string> {
    for (let end = path.length; end > 1; end = path.lastIndexOf("/", end - 1)) {
      if (this.counts.has(end)) yield path.slice(0, end);
    }
    if (this.counts.has(1)) yield "/";
  }

  tally({ length }: string, step: number): void {
    const count = (this.counts.get(length) ?? 0) + step;
    if (count > 0) this.counts.set(length, count);
    else this.counts.delete(length);
  }
}
