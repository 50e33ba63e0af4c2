import type { AwakeClock } from "../../../base/awake-clock.ts";
import type { Clock } from "../../../contracts/host.ts";
import type { Upstream } from "../../../contracts/replication.ts";
import { MalformedError } from "../../../protocol/jute.ts";

/** A server that has not answered this long after it could have counts as missing. */
const PATIENCE_MS = 3000;

/** A service answers once, now or later. */
export type Service<Question, Answer> = (question: Question, answer: (answer: Answer) => void) => void;
type QuestionOf<S> = S extends (question: infer Question, answer: never) => void ? Question : never;
type AnswerOf<S> = S extends (question: never, answer: (answer: infer Answer) => void) => void ? Answer : never;

export type Shapes<Offered> = Record<keyof Offered, Record<"question" | "answer", (body: unknown) => boolean>>;

/** It has a `service` if it asks, and none if it answers. One that wants no answer has no `id`. */
interface Letter {
  readonly id?: number;
  readonly service?: string;
  readonly body: unknown;
}

interface Inquiry {
  readonly isAnswer: (body: unknown) => boolean;
  readonly awaited: Set<number>;
  readonly answers: Map<number, unknown>;
  readonly deadline: number;
  readonly done: () => void;
}

export interface InquiryParts {
  readonly serverId: number;
  readonly clock: Clock;
  readonly awake: AwakeClock;
}

/** Puts questions to the servers of the ensemble, this one included, by way of the leader. And it answers theirs. */
export class Inquiries<Offered extends { [Name in keyof Offered]: (question: never, answer: never) => void }> {
  private upstream: Upstream | undefined = undefined;
  private readonly open = new Map<number, Inquiry>();
  private lastId: number;

  constructor(
    private readonly parts: InquiryParts,
    private readonly services: Offered,
    private readonly shapes: Shapes<Offered>,
  ) {
    // An answer that was meant for an earlier process must fit no question of this one.
    this.lastId = parts.clock.wallTime();
  }

  connect(upstream: Upstream): void {
    this.upstream = upstream;
  }

  /** Open inquiries end without a word. */
  disconnect(): void {
    this.upstream = undefined;
    this.open.clear();
  }

  /** `takesMs` is how long the service needs. `done` gets the answers by server, and the ids of the silent ones. */
  ask<Name extends keyof Offered & string>(
    servers: readonly number[],
    service: Name,
    body: QuestionOf<Offered[Name]>,
    done: (answers: ReadonlyMap<number, AnswerOf<Offered[Name]>>, missing: number[]) => void,
    takesMs = 0,
  ): void {
    const id = ++this.lastId;
    const answers = new Map<number, AnswerOf<Offered[Name]>>();
    this.open.set(id, {
      isAnswer: this.shapes[service].answer,
      awaited: new Set(servers),
      answers,
      deadline: this.parts.awake.now() + takesMs + PATIENCE_MS,
      done: () =>
        done(
          answers,
          servers.filter((server) => !answers.has(server)),
        ),
    });
    for (const server of servers) this.send(server, { id, service, body });
  }

  tell<Name extends keyof Offered & string>(server: number, service: Name, body: QuestionOf<Offered[Name]>): void {
    this.send(server, { service, body });
  }

  /** An empty payload is the leader's word that the server is not there. */
  received(from: number, payload: Buffer): void {
    if (payload.length > 0) this.read(from, parseLetter(payload));
    else for (const [id, inquiry] of this.open) this.settle(id, inquiry, from);
  }

  tick(): void {
    for (const [id, inquiry] of this.open) {
      if (this.parts.awake.now() > inquiry.deadline && this.open.delete(id)) inquiry.done();
    }
  }

  private send(to: number, letter: Letter): void {
    const { clock, serverId } = this.parts;
    if (to === serverId) clock.defer(() => this.read(to, letter));
    else this.upstream?.relay?.(to, Buffer.from(JSON.stringify(letter)));
  }

  private read(from: number, { id, service, body }: Letter): void {
    if (!this.upstream) return;
    if (service !== undefined) {
      // A later release may know more services.
      if (typeof service !== "string" || !Object.hasOwn(this.services, service)) return;
      if (!this.shapes[service as keyof Offered].question(body)) throw new MalformedError("a question is malformed");
      const serve = this.services[service as keyof Offered];
      const answer = (result: unknown): unknown => typeof id === "number" && this.send(from, { id, body: result });
      serve(body as never, answer as never);
      return;
    }
    const inquiry = this.open.get(id ?? 0);
    if (!inquiry?.awaited.has(from)) return;
    if (!inquiry.isAnswer(body)) throw new MalformedError("an answer is malformed");
    inquiry.answers.set(from, body);
    this.settle(id ?? 0, inquiry, from);
  }

  private settle(id: number, inquiry: Inquiry, server: number): void {
    if (inquiry.awaited.delete(server) && inquiry.awaited.size === 0 && this.open.delete(id)) inquiry.done();
  }
}

function parseLetter(payload: Buffer): Letter {
  try {
    return { ...JSON.parse(payload.toString()) };
  } catch {
    throw new MalformedError("a relayed message is not JSON");
  }
}
