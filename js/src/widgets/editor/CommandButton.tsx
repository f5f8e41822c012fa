import type { ComponentProps } from "react";
import { Button } from "../Button";
import { COMMANDS, type CommandName, type Perform } from "./commands";

type Props = { name: CommandName; perform: Perform; detail?: string | null } & Partial<ComponentProps<typeof Button>>;

export function CommandButton({ name, perform, detail, ...rest }: Props) {
  const { keys, ...look } = COMMANDS[name];
  const hint = `${[look.label, detail].filter(Boolean).join(": ")} (${keys[0]})`;
  return <Button iconOnly hint={hint} onClick={() => perform(name)} {...look} {...rest} />;
}

export function Shortcuts({ onClose }: { onClose: () => void }) {
  const others = [
    ["Go to the next node or control", "Tab"],
    ["Select the node", "Enter"],
    ["Move the selection", "Arrow keys"],
    ["Select several", "Shift+drag, Ctrl+click"],
    ["Close, or return to the notebook", "Escape"],
  ];
  const rows = [...Object.values(COMMANDS).map(({ label, keys }) => [label, keys.join(", ")]), ...others];
  return (
    <section className="nt-shortcuts nt-panel" aria-label="Keyboard shortcuts">
      <div className="nt-bar">
        <strong className="nt-bar-text">Keyboard shortcuts</strong>
        <Button label="Close the shortcuts" icon="close" iconOnly onClick={onClose} />
      </div>
      <ul>
        {rows.map(([label, keys]) => (
          <li key={label}>
            {label} <span className="nt-muted">{keys}</span>
          </li>
        ))}
      </ul>
    </section>
  );
}
