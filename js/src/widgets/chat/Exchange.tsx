import { Fragment, memo } from "react";
import { Button } from "../Button";
import { Diffs } from "../Code";
import { Markdown } from "../Markdown";
import { Pause, type PauseRow } from "./Pause";

interface Activity {
  tool: string;
  ok: boolean | null;
  lines: string[];
  nodes: string[];
}

export interface TaskRow {
  request: string;
  status: "running" | "waiting" | "completed" | "failed" | "cancelled";
  holdsCell: boolean;
  activity: Activity[];
  /** What the user said during the task, after this many cards. */
  followUps: { after: number; text: string }[];
  doing: string;
  thinking: string;
  plan: { text: string; done: boolean }[];
  pause: PauseRow | null;
  text: string;
  changes: string[];
  nodes: string[];
  diffs: Record<string, string>;
  error: string | null;
  model: string;
  tokens: number;
  cost: string | null;
}

interface Props {
  index: number;
  task: TaskRow;
  isLast: boolean;
  undo?: "possible" | "done";
  act: (action: string, details?: object) => void;
}

export const Exchange = memo(function Exchange({ index, task, isLast, undo, act }: Props) {
  const running = task.status === "running";
  const isOver = !running && task.status !== "waiting";
  const show = (nodes: string[]) => nodes.length > 0 && act("show_nodes", { nodes });
  const spent = [task.tokens > 0 && `${task.tokens.toLocaleString("en")} tokens`, task.cost].filter(Boolean);
  return (
    <article className="nt-exchange" data-status={task.status}>
      <div className="nt-request">{task.request}</div>
      {task.thinking && (
        <details className="nt-thinking nt-muted" open={running}>
          <summary>Reasoning</summary>
          <pre>{running ? task.thinking.slice(-400) : task.thinking}</pre>
        </details>
      )}
      {task.activity.map((card, place) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: the list only grows
        <Fragment key={place}>
          <ActivityCard card={card} open={running} onShow={() => show(card.nodes)} />
          {task.followUps
            .filter(({ after }) => after === place + 1)
            .map(({ text }) => (
              <div key={text} className="nt-request">
                {text}
              </div>
            ))}
        </Fragment>
      ))}
      {task.plan.length > 0 && (
        <pre className="nt-muted">{task.plan.map(({ text, done }) => `${done ? "☑" : "☐"} ${text}`).join("\n")}</pre>
      )}
      {running && (
        <div className="nt-muted nt-clipped" role="status">
          {task.doing || "Working"}… {task.holdsCell && "A cell waits for this. Interrupt the kernel to stop."}
        </div>
      )}
      {task.text && <Markdown text={task.text} />}
      {task.error && <div className={task.status === "failed" ? "nt-error" : "nt-muted"}>{task.error}</div>}
      {(task.status === "completed" || task.changes.length > 0) && (
        <pre className="nt-changes" data-undone={undo === "done" || undefined} onDoubleClick={() => show(task.nodes)}>
          {task.changes.join("\n") || "No changes to the graph."}
        </pre>
      )}
      {undo !== "done" && <Diffs diffs={task.diffs} />}
      {task.pause && <Pause pause={task.pause} respond={(response) => act("respond", response)} />}
      <div className="nt-exchange-foot">
        <small className="nt-muted" title={task.model}>
          {[...spent, undo === "done" && "undone"].filter(Boolean).join(" · ")}
        </small>
        {undo === "possible" && (
          <Button label="Undo this run" icon="undo" onClick={() => act("undo_task", { task: index })} />
        )}
        {isOver && isLast && <Button label="Retry" icon="redo" onClick={() => act("retry", { task: index })} />}
      </div>
    </article>
  );
});

function ActivityCard({ card, open, onShow }: { card: Activity; open: boolean; onShow: () => void }) {
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the button inside does the same
    <div className={card.ok === false ? "nt-activity-card nt-error" : "nt-activity-card"} onDoubleClick={onShow}>
      <details open={open}>
        <summary className="nt-clipped">
          {card.ok === null ? "…" : card.ok ? "✓" : "✕"} {card.tool} <span className="nt-muted">{card.lines[0]}</span>
        </summary>
        <pre>{card.lines.join("\n")}</pre>
      </details>
      {card.nodes.length > 0 && <Button label="Show on the canvas" icon="fit" iconOnly onClick={onShow} />}
    </div>
  );
}
