import "@xyflow/react/dist/base.css";
import "./base.css";
import { createRoot } from "react-dom/client";
import { Chat } from "./chat/Chat";
import { Editor } from "./editor/Editor";
import { MirrorContext } from "./hooks";
import type { Mirror } from "./mirror";
import { Settings } from "./settings/Settings";

const WIDGETS = { editor: Editor, chat: Chat, settings: Settings };

const bundle = {
  /** Draws a widget into an element, and gives the function that takes it down. */
  mount(kind: keyof typeof WIDGETS, mirror: Mirror, element: HTMLElement): () => void {
    const Widget = WIDGETS[kind];
    const root = createRoot(element, { identifierPrefix: Math.random().toString(36).slice(2) });
    root.render(
      <MirrorContext value={mirror}>
        <Widget />
      </MirrorContext>,
    );
    return () => root.unmount();
  },
};

export type Bundle = typeof bundle;
export default bundle;
