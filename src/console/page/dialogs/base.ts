import { useState } from "preact/hooks";
import type { NodeDetails } from "../../messages.ts";
import { call } from "../api.ts";
import type { NodeDialogProps } from "./dialog.tsx";

export interface Base {
  /** The node that the next write must find. */
  readonly base: NodeDetails;
  /** It has changed since the dialog opened, so the dialog must show it as it is now. */
  readonly hasMoved: boolean;
  /** For `catch`. After a conflict it reads the node again, so that the user can look and then go on. */
  rebase(error: Error): Promise<never>;
}

export function useBase({ path, details }: NodeDialogProps): Base {
  const [base, setBase] = useState(details);
  const rebase = async (error: Error): Promise<never> => {
    if (error.name === "NoNodeError") throw new Error("The node has been deleted since you opened it.");
    if (error.name !== "BadVersionError") throw error;
    setBase(await call("node", { path }));
    throw new Error("The node has changed since you opened it. Compare the two, and save again to replace it.");
  };
  return { base, hasMoved: base !== details, rebase };
}
