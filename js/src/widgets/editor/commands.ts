// Each command, with its key. The toolbar, the inspector, the keyboard and the list of shortcuts all read this.
import type { KeyboardEvent } from "react";
import type { IconName } from "../Icon";

interface Command {
  label: string;
  keys: string[];
  icon?: IconName;
}

export const COMMANDS = {
  add: { label: "Add node", keys: ["A"], icon: "add" },
  comment: { label: "Add a comment", keys: ["C"] },
  find: { label: "Find a node", keys: ["Ctrl+F", "/"], icon: "find" },
  undo: { label: "Undo", keys: ["Ctrl+Z"], icon: "undo" },
  redo: { label: "Redo", keys: ["Ctrl+Shift+Z", "Ctrl+Y"], icon: "redo" },
  all: { label: "Select all", keys: ["Ctrl+A"] },
  copy: { label: "Copy", keys: ["Ctrl+C"] },
  cut: { label: "Cut", keys: ["Ctrl+X"] },
  paste: { label: "Paste", keys: ["Ctrl+V"] },
  duplicate: { label: "Duplicate", keys: ["Ctrl+D"], icon: "copy" },
  remove: { label: "Delete", keys: ["Delete", "Backspace"], icon: "trash" },
  rename: { label: "Rename, and go to the settings", keys: ["F2"] },
  bypass: { label: "Bypass", keys: ["Ctrl+B"], icon: "bypass" },
  group: { label: "Group", keys: ["Ctrl+G"], icon: "group" },
  tidy: { label: "Tidy the layout", keys: ["Shift+T"], icon: "tidy" },
  fit: { label: "Fit to view", keys: ["F"], icon: "fit" },
  zoomIn: { label: "Zoom in", keys: ["+", "="] },
  zoomOut: { label: "Zoom out", keys: ["-"] },
  minimap: { label: "Minimap", keys: ["Shift+M"], icon: "map" },
  fullScreen: { label: "Full screen", keys: ["Shift+F"], icon: "expand" },
  run: { label: "Run", keys: ["Ctrl+Enter"], icon: "run" },
  until: { label: "Run up to here", keys: ["U"], icon: "until" },
  onwards: { label: "Run from here", keys: ["R"], icon: "onwards" },
  pin: { label: "Pin the result", keys: ["P"], icon: "pin" },
  inputs: { label: "Inputs", keys: ["I"], icon: "inputs" },
  chat: { label: "Agent", keys: ["Shift+A"], icon: "chat" },
  shortcuts: { label: "Keyboard shortcuts", keys: ["?"], icon: "keys" },
} satisfies Record<string, Command>;

export type CommandName = keyof typeof COMMANDS;
export type Perform = (name: CommandName) => void;

export function commandFor({ key, ctrlKey, metaKey, shiftKey, altKey }: KeyboardEvent): CommandName | undefined {
  // Other keys need Shift on some keyboards, and not on others.
  const shifted = shiftKey && /^[a-z]/i.test(key);
  const pressed = `${ctrlKey || metaKey ? "ctrl+" : ""}${shifted ? "shift+" : ""}${key}`.toLowerCase();
  const names = altKey ? [] : (Object.keys(COMMANDS) as CommandName[]);
  return names.find((name) => COMMANDS[name].keys.some((keys) => keys.toLowerCase() === pressed));
}
