/** Who does what, and the means to stop it. Nothing is asked, or counted on the servers, while it is not shown. */
import { useContext, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { Limit } from "../../../protocol/control.ts";
import { call } from "../api.ts";
import { count, moment } from "../format.ts";
import { Card, Notice } from "../parts.tsx";
import { StatusContext } from "../pulse.ts";
import { useRoute } from "../route.ts";
import { KillDialog, LiftDialog, LimitDialog } from "./act-dialogs.tsx";
import { BusiestCard } from "./busiest-card.tsx";
import type { OnAct, Suspect } from "./parts.tsx";
import { isRefusal, type Polled, usePolled } from "./polling.ts";
import { SessionsCard } from "./sessions-card.tsx";

const EVERY_MS = 2000;

type Intent =
  { readonly act: "kill" | "limit"; readonly suspect: Suspect } | { readonly act: "lift"; readonly target: string };

export function ClientsView({ isShown }: { isShown: boolean }) {
  return isShown ? <Clients /> : null;
}

function Clients() {
  const { pulse } = useContext(StatusContext);
  const sought = useRoute().replace(/^[^?]*\??/, "");
  const [intent, setIntent] = useState<Intent>();
  const [acts, setActs] = useState(0);
  const limits = usePolled(String(acts), EVERY_MS, () => call("limits", {}));
  const begin = pulse && !pulse.readOnly ? setIntent : undefined;
  const onAct: OnAct = begin && ((act, suspect) => begin({ act, suspect }));
  const onClose = (hasTried: boolean): void => {
    setIntent(undefined);
    if (hasTried) setActs(acts + 1);
  };
  if (isRefusal(limits.error)) {
    return (
      <main class="clients-view">
        <Notice isError title="The console cannot look at clients here">
          {limits.error?.message}
          {limits.error?.name === "NoAuthError" && " Start the console with such a login, as with --auth."}
        </Notice>
      </main>
    );
  }
  return (
    <main class="clients-view">
      <BusiestCard onAct={onAct} />
      <div class="side">
        <LimitsCard limits={limits} begin={begin} />
        <SessionsCard key={sought} sought={sought} acts={acts} onAct={onAct} />
      </div>
      {intent?.act === "kill" && <KillDialog suspect={intent.suspect} onClose={onClose} />}
      {intent?.act === "limit" && <LimitDialog suspect={intent.suspect} onClose={onClose} />}
      {intent?.act === "lift" && <LiftDialog target={intent.target} onClose={onClose} />}
    </main>
  );
}

function LimitsCard({
  limits: { value, error },
  begin,
}: {
  limits: Polled<Limit[]>;
  begin?: (intent: Intent) => void;
}) {
  const add = begin && (
    <button type="button" onClick={() => begin({ act: "limit", suspect: {} })}>
      New limit
    </button>
  );
  return (
    <Card title="Limits" aside={add}>
      <ul class="lines found">
        {value?.map(({ target, rate, until }) => (
          <li key={target} class="who">
            <code>{printable(target)}</code>
            <span class="tag down">{rate === 0 ? "shut out" : `${count(rate)} a second`}</span>
            <span class="muted">until {until ? moment(until) : "lifted"}</span>
            {begin && (
              <span class="acts">
                <button type="button" onClick={() => begin({ act: "lift", target })}>
                  Lift
                </button>
              </span>
            )}
          </li>
        ))}
        {!value?.length && (
          <li class="muted">{value ? "There are none." : (error?.message ?? "Asking the servers…")}</li>
        )}
      </ul>
    </Card>
  );
}
