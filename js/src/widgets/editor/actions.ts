import type { Rect } from "@xyflow/react";
import { createContext } from "react";
import type { Act } from "./rows";

/** What a node on the canvas, or the inspector, can set going. */
export interface Actions {
  act: Act;
  askToFix: (id: string) => void;
  resized: (id: string, box: Rect) => void;
  tell: (message?: string) => void;
}

export const ActionsContext = createContext<Actions>(null as never);
