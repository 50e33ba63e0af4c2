/** Work that is done once at the end of a turn, however often that turn asks for it. */
export class TurnTask {
  isDue = false;
  private readonly run: () => void;

  constructor(
    private readonly clock: { defer(task: () => void): void },
    work: () => void,
  ) {
    this.run = () => {
      this.isDue = false;
      work();
    };
  }

  request(): void {
    if (this.isDue) return;
    this.isDue = true;
    this.clock.defer(this.run);
  }
}
