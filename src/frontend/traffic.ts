/** The counts that `srvr` shows for the server, and `cons` for a connection. Latencies are in milliseconds. */
export class Traffic {
  received = 0;
  sent = 0;
  answered = 0;
  totalLatency = 0;
  minLatency = 0;
  maxLatency = 0;
  lastLatency = 0;

  countRequest(): void {
    this.received++;
  }

  countEvent(): void {
    this.sent++;
  }

  countAnswer(latency: number): void {
    if (latency < this.minLatency || this.answered === 0) this.minLatency = latency;
    if (latency > this.maxLatency) this.maxLatency = latency;
    this.lastLatency = latency;
    this.totalLatency += latency;
    this.answered++;
    this.sent++;
  }

  reset(): void {
    Object.assign(this, new Traffic());
  }
}
