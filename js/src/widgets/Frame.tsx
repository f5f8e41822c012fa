// The outer element of a widget. Keys pressed inside stay inside, and keys pressed outside are never seen.
import { type KeyboardEvent, type ReactNode, type RefObject, useEffect } from "react";
import { Button } from "./Button";
import { useDisconnection, useMirror } from "./hooks";
import { SecretRequests } from "./SecretRequests";

interface Props {
  className: string;
  label: string;
  ref: RefObject<HTMLDivElement | null>;
  /** Gets keys pressed outside text fields. True means that it used the key. */
  onKey?: (event: KeyboardEvent) => boolean;
  children: ReactNode;
}

const MODIFIERS = new Set(["Shift", "Control", "Meta", "Alt"]);

export function isTyping(target: EventTarget): boolean {
  return (target as Element).closest("input, textarea, select, label, .cm-editor") !== null;
}

/** Includes Ctrl+Shift+S, and layouts whose S key produces a letter that is not Latin. */
function isSaveShortcut({ key, code, ctrlKey, metaKey, altKey }: KeyboardEvent): boolean {
  const isS = /^[a-z]$/i.test(key) ? key.toLowerCase() === "s" : code === "KeyS";
  return isS && (ctrlKey || metaKey) && !altKey;
}

export function Frame({ className, label, ref, onKey, children }: Props) {
  useKeptFocus(ref);
  const mirror = useMirror();
  const disconnection = useDisconnection();

  function onKeyDownCapture(event: KeyboardEvent<HTMLElement>) {
    const isSave = isSaveShortcut(event);
    // JupyterLab reads this attribute when the event reaches the document. Without it, it saves the notebook or tab.
    event.currentTarget.toggleAttribute("data-lm-suppress-shortcuts", !isSave);
    if (isSave) void mirror.save(); // A failure is shown by the field or by the document's banner.
  }

  function onKeyDown(event: KeyboardEvent) {
    // React Flow watches for held modifiers on the window.
    if (isSaveShortcut(event) || MODIFIERS.has(event.key)) return;
    event.stopPropagation();
    if (isTyping(event.target)) return;
    const scrolls = event.key === " " && !(event.target as Element).matches("button, summary, audio, video");
    if (onKey?.(event) || scrolls) event.preventDefault();
    else if (event.key === "Escape") ref.current?.closest<HTMLElement>(".jp-Cell")?.focus();
  }

  return (
    <div
      ref={ref}
      className={`nt ${className}`}
      role="application"
      aria-label={label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: an application takes the keyboard as a whole
      tabIndex={0}
      data-lm-suppress-shortcuts="true"
      onKeyDownCapture={onKeyDownCapture}
      onKeyDown={onKeyDown}
      onPointerDownCapture={(event) => {
        if (!isTyping(event.target)) ref.current?.focus({ preventScroll: true });
      }}
      onContextMenu={(event) => {
        event.stopPropagation();
        if ((event.target as Element).closest(".react-flow")) event.preventDefault();
      }}
    >
      {disconnection && (
        <div className="nt-banner" role="status">
          <span>{disconnection.message}</span>
          {disconnection.action && <Button label={disconnection.action.label} onClick={disconnection.action.run} />}
        </div>
      )}
      <SecretRequests />
      {children}
    </div>
  );
}

/** When the focused element goes away, focus would fall to the page, and the next key to the notebook. */
function useKeptFocus(ref: RefObject<HTMLDivElement | null>) {
  useEffect(() => {
    const root = ref.current;
    if (!root) return;
    let focused: Element | null = null;
    const remember = () => {
      focused = root.contains(document.activeElement) ? document.activeElement : null;
    };
    const observer = new MutationObserver(() => {
      if (focused && !focused.isConnected && document.activeElement === document.body) {
        root.focus({ preventScroll: true });
      }
    });
    observer.observe(root, { childList: true, subtree: true });
    document.addEventListener("focusin", remember);
    return () => {
      observer.disconnect();
      document.removeEventListener("focusin", remember);
    };
  }, [ref]);
}
