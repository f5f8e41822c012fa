import "./card.css";
import { Handle, type NodeProps, NodeResizer, Position, useUpdateNodeInternals } from "@xyflow/react";
import { memo, use, useEffect, useRef } from "react";
import { Button } from "../Button";
import { useRow } from "../hooks";
import { Thumbnail } from "../inspector/Preview";
import { Markdown } from "../Markdown";
import { ActionsContext } from "./actions";
import {
  CONTROL,
  duration,
  type Mark,
  NEW_INPUT,
  type NodeRow,
  type PortRow,
  type Problem,
  type StatusRow,
} from "./rows";
import type { FlowNode } from "./useFlow";

const TRIGGER = "nodetool.triggers.ManualTrigger";

function Port({ side, name, type }: PortRow & { side: "target" | "source" }) {
  const position = side === "target" ? Position.Left : Position.Right;
  const title = name === CONTROL ? "Drag to a node that the agent may call as a tool" : `${name}: ${type}`;
  return (
    <Handle type={side} id={name} position={position} title={title} data-type={type} data-family={type.split("[")[0]} />
  );
}

const rowClass = ({ type }: PortRow) => (type === "missing" ? "nt-port nt-error" : "nt-port");

// Apart from the card, because React Flow passes the position in, and so draws that again at each step of a drag.
export const Card = ({ id, data }: NodeProps<FlowNode>) => <CardBody id={id} row={data.row} />;

const CardBody = memo(function CardBody({ id, row }: { id: string; row: NodeRow }) {
  const status = useRow<StatusRow>("status", id);
  const mark = useRow<Mark>("marks", id);
  const { inputs, outputs } = row;
  const only = outputs.length === 1 && outputs[0]?.name === "output" ? outputs[0] : null;
  const tag = row.proposed ?? mark;
  useHandleUpdates(id, JSON.stringify([inputs, outputs].map((ports) => ports.map(({ name }) => name))));

  return (
    <div
      className="nt-card"
      data-role={row.role}
      data-state={status?.state}
      data-mark={mark}
      data-proposed={row.proposed}
      data-bypassed={row.bypassed}
      data-pictures={row.pictures}
    >
      <div className="nt-card-head" title={`${id}: ${row.type}`}>
        <div className="nt-card-title nt-clipped">{row.title}</div>
        <div className="nt-card-facts">
          <span className="nt-clipped">{row.bypassed ? "Bypassed" : row.label}</span>
          {tag ? <span className="nt-card-state">{tag}</span> : status && <State status={status} />}
        </div>
        {only && <Port side="source" {...only} />}
      </div>
      {inputs.map((port) => (
        <div key={port.name} className={rowClass(port)}>
          <Port side="target" {...port} />
          <span className="nt-port-name nt-clipped">{port.name === CONTROL ? "as a tool" : port.name}</span>
          {port.text && <span className="nt-port-value nt-clipped">{port.text}</span>}
        </div>
      ))}
      {row.takesNewInputs && (
        <div className="nt-port nt-muted">
          <Port side="target" name={NEW_INPUT} type="any" />
          {NEW_INPUT}
        </div>
      )}
      {!only &&
        outputs.map((port) => (
          <div key={port.name} className={`${rowClass(port)} nt-port-out`}>
            <span className="nt-clipped">{port.name === CONTROL ? "tools" : port.name}</span>
            <Port side="source" {...port} />
          </div>
        ))}
      {row.summary && (
        <div className="nt-card-summary">
          <div className="nt-lines">{row.summary}</div>
        </div>
      )}
      <Outcome id={id} row={row} status={status} />
    </div>
  );
});

/** React Flow measures handles when a node's size changes, and renaming a port does not change it. */
function useHandleUpdates(id: string, handles: string) {
  const update = useUpdateNodeInternals();
  const measured = useRef(handles);
  useEffect(() => {
    if (measured.current !== handles) update(id);
    measured.current = handles;
  }, [id, handles, update]);
}

function State({ status }: { status: StatusRow }) {
  const count = status.items === undefined ? "" : `${status.items.toLocaleString("en")} × · `;
  const spent = status.cached ? "cached" : (status.cost ?? duration(status.seconds));
  const text = status.state === "completed" ? `✓ ${spent}` : status.state;
  return <span className="nt-card-state">{count + text}</span>;
}

function Outcome({ id, row, status }: { id: string; row: NodeRow; status?: StatusRow }) {
  const { act, askToFix } = use(ActionsContext);
  const problems = useRow<Problem[]>("problems", id) ?? [];
  const problem = problems.find(({ severity }) => severity === "error") ?? problems[0];
  const result = status?.error ?? status?.preview;
  const isRunning = status?.state === "running";
  const isUnknown = row.role === "unknown";
  return (
    <>
      {isRunning && status.progress !== undefined && (
        <div className="nt-card-foot">
          <progress value={status.progress} />
          <div className="nt-clipped">{status.message}</div>
        </div>
      )}
      {isRunning && row.type === TRIGGER && (
        <div className="nt-card-foot nodrag">
          <Button label="Fire" primary onClick={() => act("fire", { node: id })} />
        </div>
      )}
      {problem && (
        <div className={`nt-card-foot nt-card-problem nt-${problem.severity}`} title={problem.fix}>
          <div className="nt-lines">
            {isUnknown ? "Not available here" : [problem.port, problem.message].filter(Boolean).join(": ")}
          </div>
        </div>
      )}
      {result !== undefined && (
        <div className={`nt-card-foot nt-card-result ${status?.error ? "nt-error" : ""}`}>
          {status?.isPicture && !status.error ? (
            <Thumbnail node={id} status={status} />
          ) : (
            <div className={status?.isTable && !status.error ? "nt-lines nt-unwrapped" : "nt-lines"}>
              {result.slice(0, 400)}
            </div>
          )}
        </div>
      )}
      {(status?.error || (problem?.severity === "error" && !isUnknown)) && (
        <button type="button" className="nt-link nt-card-fix nodrag" onClick={() => askToFix(id)}>
          Ask the agent to fix this
        </button>
      )}
    </>
  );
}

export const Note = memo(function Note({ id, selected, data: { row } }: NodeProps<FlowNode>) {
  const { resized } = use(ActionsContext);
  return (
    <div className="nt-note" data-role={row.role} data-proposed={row.proposed}>
      <NodeResizer isVisible={selected} minWidth={120} minHeight={40} onResizeEnd={(_, box) => resized(id, box)} />
      <div className="nt-note-text">
        {row.title && <div className="nt-heading">{row.title}</div>}
        {row.summary ? (
          <Markdown text={row.summary} />
        ) : (
          row.role === "comment" && <span className="nt-muted">Empty comment</span>
        )}
      </div>
    </div>
  );
});
