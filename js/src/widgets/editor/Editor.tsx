import "./editor.css";
import { ReactFlowProvider, useReactFlow, type XYPosition } from "@xyflow/react";
import { type KeyboardEvent, useCallback, useEffect, useMemo, useRef, useState } from "react";
import { Button } from "../Button";
import { ChatBody } from "../chat/Chat";
import { Frame } from "../Frame";
import { useConnected, useMirror } from "../hooks";
import { InputsForm } from "../inspector/InputsForm";
import { Inspector, SelectionTools } from "../inspector/Inspector";
import { type Actions, ActionsContext } from "./actions";
import { Canvas } from "./Canvas";
import { Shortcuts } from "./CommandButton";
import { clipboard } from "./clipboard";
import { type CommandName, commandFor, type Perform } from "./commands";
import { OutOfView } from "./OutOfView";
import { Finder, Palette } from "./Palette";
import type { Act, Problem, StatusRow } from "./rows";
import { Minimap } from "./Sketches";
import { Banners, Toolbar, ViewTools } from "./Toolbar";
import { useFlow } from "./useFlow";
import { useSharedAttention } from "./useSharedAttention";
import { useViewport } from "./useViewport";
import type { End } from "./useWiring";

const COMMENT = "nodetool.workflows.base_node.Comment";
const MOST_NODES_WITHOUT_A_MAP = 20;
const IN_PLACE = { preventScroll: true };

type Popup = { kind: "palette"; at?: XYPosition; end?: End } | { kind: "find" | "shortcuts" | "inputs" } | null;

export function Editor() {
  return (
    <ReactFlowProvider>
      <Workspace />
    </ReactFlowProvider>
  );
}

function Workspace() {
  const [mirror, view] = [useMirror(), useReactFlow()];
  const root = useRef<HTMLDivElement>(null);
  const area = useRef<HTMLDivElement>(null);
  const dropped = useRef<() => object | undefined>(() => undefined);
  const [refusal, setRefusal] = useState<string>();
  const [popup, setPopup] = useState<Popup>(null);
  const [chatIsOpen, setChatIsOpen] = useState(false);
  const [wantsMap, setWantsMap] = useState<boolean>();
  const [dragging, setDragging] = useState(false);

  const act: Act = useCallback(
    async (action, details) => {
      const { error, result } = await mirror.request(action, details);
      setRefusal(error);
      return result;
    },
    [mirror],
  );
  // Sent again after a reconnection, because a new kernel has no chat yet.
  const connected = useConnected();
  useEffect(() => {
    if (connected && chatIsOpen) void act("open_chat");
  }, [act, connected, chatIsOpen]);
  const flow = useFlow(act, area, dropped);
  const { fit, spotFor, uncover } = useViewport(area, flow.count > 0);
  const nodes = useMemo(() => [...flow.selection], [flow.selection]);
  const inspected = nodes.length === 1 ? nodes[0] : undefined;
  const hasMap = wantsMap ?? flow.count > MOST_NODES_WITHOUT_A_MAP;
  useEffect(() => {
    if (inspected) setPopup((open) => (open?.kind === "inputs" ? null : open));
    uncover(inspected);
  }, [inspected, uncover]);

  function show(ids: string[]) {
    flow.select(ids);
    fit(undefined, ids);
    root.current?.scrollIntoView({ block: "nearest" });
  }
  useSharedAttention(nodes, show);

  const latestCreation = useRef<string>(undefined);
  async function create(action: string, details: object | Promise<object>) {
    setPopup(null);
    const chosen = flow.latestSelection();
    const added = (await act(action, await details)) as string[] | undefined;
    // The user may have moved on while a busy kernel kept the answer. An earlier answer's choice is no such move.
    if (!added || ![chosen, latestCreation.current].includes(flow.latestSelection())) return;
    flow.select(added);
    latestCreation.current = flow.latestSelection();
  }

  async function copy() {
    try {
      return await clipboard.write(act("copy", { nodes }));
    } catch {
      setRefusal("The selection is too large for the browser to hold, so it was not copied.");
      return false;
    }
  }

  const toggle = (kind: "palette" | "find" | "shortcuts" | "inputs") => () =>
    setPopup(popup?.kind === kind ? null : { kind });
  const withSelection = (run: () => unknown) => () => nodes.length > 0 && run();
  const remove = () => act("delete", { nodes, edges: flow.edges.filter((edge) => edge.selected).map(({ id }) => id) });
  const commands: Record<CommandName, () => unknown> = {
    add: toggle("palette"),
    comment: () => create("add", { type: COMMENT, ...spotFor() }),
    find: toggle("find"),
    undo: () => act("undo"),
    redo: () => act("redo"),
    all: () => flow.select(mirror.table("nodes").keys()),
    copy: withSelection(copy),
    cut: withSelection(async () => (await copy()) && remove()),
    paste: () =>
      create(
        "paste",
        clipboard.read().then((text) => ({ text, ...spotFor() })),
      ),
    duplicate: withSelection(() => create("duplicate", { nodes })),
    remove,
    rename: () => root.current?.querySelector<HTMLInputElement>(".nt-name")?.select(),
    bypass: withSelection(() => act("bypass", { nodes })),
    group: withSelection(() => create("group", { nodes })),
    tidy: () => act("tidy").then(() => fit()),
    fit: () => fit(),
    zoomIn: () => view.zoomIn(),
    zoomOut: () => view.zoomOut(),
    minimap: () => setWantsMap(!hasMap),
    fullScreen: () => (document.fullscreenElement ? document.exitFullscreen() : root.current?.requestFullscreen()),
    run: () => act("run"),
    until: withSelection(() => act("run", { until: nodes })),
    onwards: withSelection(() => act("run", { startAt: nodes })),
    pin: () => inspected && act("pin", { node: inspected }).then((note) => note && setRefusal(note as string)),
    inputs() {
      deselect();
      toggle("inputs")();
    },
    chat: () => setChatIsOpen(!chatIsOpen),
    shortcuts: toggle("shortcuts"),
  };
  // One function for good, so that a drag does not draw the toolbar and the inspector again.
  const latest = useRef(commands);
  latest.current = commands;
  const perform: Perform = useCallback((name) => void latest.current[name](), []);

  const { release } = flow;
  const actions: Actions = useMemo(
    () => ({
      act,
      tell: setRefusal,
      resized: (node, box) => void act("resize", { node, ...box }).then(() => release(node)),
      askToFix(id) {
        const problems = (mirror.table<Problem[]>("problems").get(id) ?? []).map(({ message }) => message);
        const faults = [...problems, mirror.table<StatusRow>("status").get(id)?.traceback?.slice(-2000) ?? ""];
        const report = faults.join("\n").trim().replaceAll("```", "'''");
        setChatIsOpen(true);
        void act("ask", { text: `Fix the node \`${id}\`. It reports:\n\`\`\`\n${report}\n\`\`\`` });
      },
    }),
    [act, mirror, release],
  );
  const onLooseEnd = useCallback((end: End, at: XYPosition) => setPopup({ kind: "palette", end, at }), []);
  const { select } = flow;
  const deselect = useCallback(() => select([]), [select]);
  const closePopup = () => setPopup(null);

  function onKey(event: KeyboardEvent): boolean {
    if (event.key === "Escape" && (popup || nodes.length)) {
      (popup ? closePopup : deselect)();
      return true;
    }
    const name = commandFor(event);
    const copiesText = name === "copy" && !!getSelection()?.toString();
    if (!name || copiesText || (event.target as Element).closest(".nt-dock")) return false;
    perform(name);
    return true;
  }

  return (
    <ActionsContext value={actions}>
      <Frame ref={root} className="nt-editor" label="Workflow editor" onKey={onKey}>
        <Toolbar act={act} perform={perform} inputsAreOpen={popup?.kind === "inputs"} chatIsOpen={chatIsOpen} />
        <Banners act={act} chatIsOpen={chatIsOpen} />
        <div className="nt-sides">
          <div className="nt-stage" data-dragging={dragging || undefined}>
            {/* biome-ignore lint/a11y/noStaticElementInteractions: the toolbar and the A key open the palette too */}
            <div
              ref={area}
              className="nt-canvas"
              onPointerDownCapture={() => popup?.kind !== "inputs" && closePopup()}
              onDoubleClick={({ target, clientX: x, clientY: y }) => {
                if ((target as Element).matches(".react-flow__pane")) setPopup({ kind: "palette", at: { x, y } });
              }}
            >
              <Canvas {...{ flow, act, area, dropped, onLooseEnd }} onDragging={setDragging} />
            </div>
            {!flow.count && <Empty perform={perform} />}
            <ViewTools perform={perform} hasMap={hasMap} />
            {hasMap && <Minimap area={area} />}
            <OutOfView area={area} onShow={() => fit()} />
            {nodes.length > 1 && <SelectionTools count={nodes.length} perform={perform} />}
            {inspected !== undefined && (
              <Inspector key={inspected} id={inspected} perform={perform} onClose={deselect} />
            )}
            {popup?.kind === "palette" && (
              <Palette
                end={popup.end}
                onClose={closePopup}
                onPick={(type) => create("add", { type, ...popup.end, ...spotFor(popup.at) })}
              />
            )}
            {popup?.kind === "find" && (
              <Finder
                onClose={closePopup}
                onPick={(id) => {
                  closePopup();
                  show([id]);
                  // So that the arrow keys move it. In a large graph it is not in the page until the next frame.
                  const selector = `.react-flow__node[data-id="${CSS.escape(id)}"]`;
                  requestAnimationFrame(() => area.current?.querySelector<HTMLElement>(selector)?.focus(IN_PLACE));
                }}
              />
            )}
            {popup?.kind === "inputs" && <InputsForm onClose={closePopup} />}
            {popup?.kind === "shortcuts" && <Shortcuts onClose={closePopup} />}
            {refusal && (
              <div className="nt-refusal nt-panel" role="alert">
                <span>{refusal}</span>
                <Button label="Dismiss" icon="close" iconOnly onClick={() => setRefusal(undefined)} />
              </div>
            )}
          </div>
          {chatIsOpen && (
            <section className="nt-dock" aria-label="Agent chat">
              <ChatBody>
                <Button label="Close the chat" icon="close" iconOnly onClick={() => perform("chat")} />
              </ChatBody>
            </section>
          )}
        </div>
      </Frame>
    </ActionsContext>
  );
}

function Empty({ perform }: { perform: Perform }) {
  return (
    <div className="nt-empty">
      <strong>This workflow is empty</strong>
      <div>
        <Button label="Add the first node" primary onClick={() => perform("add")} />
        <Button label="Describe it to the agent" onClick={() => perform("chat")} />
      </div>
      <span className="nt-muted">
        Or call <code>wf.add(...)</code> in a cell. Your <code>@nt.node</code> functions are in the palette.
      </span>
    </div>
  );
}
