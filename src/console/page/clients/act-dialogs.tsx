import { useState } from "preact/hooks";
import { secondsIn } from "../../../base/durations.ts";
import { printable } from "../../../base/printable.ts";
import { call } from "../api.ts";
import { Checkbox, Dialog, TextField } from "../dialogs/dialog.tsx";
import type { Suspect } from "./parts.tsx";

interface Props {
  readonly suspect: Suspect;
  onClose(hasTried: boolean): void;
}

const describe = ({ session, address, logins = [] }: Suspect): string =>
  [session, address, ...logins].filter(Boolean).join(" · ");

export function KillDialog({ suspect, onClose }: Props) {
  const [now, setNow] = useState(false);
  const kill = async (signal: AbortSignal): Promise<void> => {
    const killed = await call("kill", { session: suspect.session ?? "", now }, signal);
    if (killed.length === 0) throw new Error("The session has ended already.");
  };
  return (
    <Dialog title="Kill the session" path={describe(suspect)} verb="Kill" isDangerous onSubmit={kill} onClose={onClose}>
      <p>
        It is shut out at once, and its ephemerals go one session timeout later. Its client may open a new session: to
        keep it away, use a limit.
      </p>
      <Checkbox label="Delete its ephemerals at once" checked={now} onChange={setNow} />
      {now && <p class="problem">If its client is still running, a lock may have two holders for a while.</p>}
    </Dialog>
  );
}

export function LimitDialog({ suspect, onClose }: Props) {
  const { session, address, logins = [] } = suspect;
  const choices = [
    ...(session ? [{ target: session, label: "Only this session" }] : []),
    ...logins
      .filter((login) => login.includes(":"))
      .map((login) => ({ target: login, label: `Every client logged in as ${printable(login)}` })),
    ...(address ? [{ target: address, label: `Every client at ${address}` }] : []),
  ];
  const [target, setTarget] = useState(choices[0]?.target ?? "");
  const [isBlock, setIsBlock] = useState(false);
  const [rate, setRate] = useState("100");
  const [span, setSpan] = useState("1h");
  const limit = async (signal: AbortSignal): Promise<void> => {
    const seconds = span.trim() === "" ? 0 : secondsIn(span);
    if (!isBlock && !/^[1-9]\d{0,8}$/.test(rate.trim())) throw new Error("Give the rate as a whole number above 0.");
    if (seconds === undefined) throw new Error("Give a time with its unit, such as 90s, 10m or 2h.");
    await call("limit", { target, rate: isBlock ? 0 : Number(rate), seconds }, signal);
  };
  const verb = isBlock ? "Shut out" : "Slow down";
  return (
    <Dialog title="Limit" path={describe(suspect)} verb={verb} isDangerous={isBlock} onSubmit={limit} onClose={onClose}>
      {choices.length === 0 && (
        <TextField label="A session id, an address, a network or a login" value={target} onInput={setTarget} />
      )}
      {choices.map((choice) => (
        <label key={choice.target} class="option">
          <input
            type="radio"
            name="target"
            checked={target === choice.target}
            onChange={() => setTarget(choice.target)}
          />
          {choice.label}
        </label>
      ))}
      <Checkbox label="Shut it out, so that its sessions expire" checked={isBlock} onChange={setIsBlock} />
      {!isBlock && <TextField label="Requests a second, on each server" value={rate} onInput={setRate} />}
      <TextField label="For how long (empty: until it is lifted)" value={span} onInput={setSpan} />
    </Dialog>
  );
}

export function LiftDialog({ target, onClose }: { target: string; onClose: Props["onClose"] }) {
  const lift = async (signal: AbortSignal): Promise<void> => void (await call("lift", { target }, signal));
  return (
    <Dialog title="Lift the limit" path={target} verb="Lift" onSubmit={lift} onClose={onClose}>
      <p>Its clients are served at full speed again.</p>
    </Dialog>
  );
}
