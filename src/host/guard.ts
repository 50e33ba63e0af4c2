/** Stands between Node's callbacks and the core. After an exception, or a stop, the core is never called again. */
export class Guard {
  private open = true;

  constructor(private readonly failed: (error: Error) => void) {}

  run(task: () => void): void {
    if (!this.open) return;
    try {
      task();
    } catch (error) {
      this.fail(error);
    }
  }

  wrap<Argument = void>(callback: (argument: Argument) => void): (argument: Argument) => void {
    return (argument) => this.run(() => callback(argument));
  }

  fail(error: unknown): void {
    if (!this.open) return;
    this.open = false;
    this.failed(error instanceof Error ? error : new Error(String(error)));
  }

  close(): void {
    this.open = false;
  }
}
