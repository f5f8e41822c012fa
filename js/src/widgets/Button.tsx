import { Icon, type IconName } from "./Icon";

interface Props {
  label: string;
  icon?: IconName;
  iconOnly?: boolean;
  hint?: string;
  primary?: boolean;
  unavailable?: boolean;
  pressed?: boolean;
  onClick: () => void;
}

export function Button({ label, icon, iconOnly, hint, primary, unavailable, pressed, onClick }: Props) {
  return (
    <button
      type="button"
      className={primary ? "nt-button nt-primary" : "nt-button"}
      aria-label={label}
      aria-pressed={pressed}
      title={hint ?? label}
      // A disabled button would drop the focus, and with it the keyboard, out of the widget.
      aria-disabled={unavailable}
      onClick={() => unavailable || onClick()}
    >
      {icon && <Icon name={icon} />}
      {!iconOnly && <span>{label}</span>}
    </button>
  );
}
