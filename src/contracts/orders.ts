import type { LiveSettings, Question } from "../protocol/control.ts";

/** An operator's act, which the operator's own server has checked and the leader is to carry out. */
export type Order =
  | ({ readonly act: "kill" } & Question<"kill">)
  | ({ readonly act: "limit" } & Question<"limit">)
  | ({ readonly act: "lift" } & Question<"lift">)
  | { readonly act: "set"; readonly name: keyof LiveSettings; readonly value?: LiveSettings[keyof LiveSettings] };

/** For the log and the audit. */
export function describeOrder(order: Order): string {
  switch (order.act) {
    case "kill":
      return `${order.sessions.join(",")}${order.now ? " now" : ""}`;
    case "limit": {
      const { target, rate, seconds } = order;
      return `${target} ${rate === 0 ? "block" : `rate ${rate}`}${seconds ? ` for ${seconds} s` : ""}`;
    }
    case "lift":
      return order.target;
    case "set":
      return `${order.name} ${order.value ?? "as configured"}`;
  }
}
