// The `_esm` of every widget. It stays tiny, because a notebook saves it once for each widget.
import type { AnyModel, AnyWidget } from "@anywidget/types";
import { importBundle } from "./bundles";
import { type KernelSignals, waitForKernelExit } from "./kernelExit";
import { Mirror, NO_KERNEL } from "./mirror";

/** anywidget hides whether a model's kernel lives, but the widget manager's own models tell. */
async function followKernel(model: AnyModel, mirror: Mirror): Promise<void> {
  const source: AnyModel & { comm_live?: boolean } = await model.widget_manager.get_model(model.get("_bundle"));
  const update = () => mirror.setDisconnection(source.comm_live === false ? NO_KERNEL : null);
  source.on("comm_live_update", update);
  update();
  // JupyterLab's widget manager keeps `comm_live` true after a shutdown. Other hosts expose no kernel.
  const { kernel } = model.widget_manager as { kernel?: KernelSignals };
  if (kernel?.iopubMessage) void waitForKernelExit(kernel).then(() => mirror.setDisconnection(NO_KERNEL));
}

// One mirror for each model, shared by all its views.
const widget: AnyWidget = () => {
  let mirror: Mirror;
  return {
    async initialize({ model }) {
      mirror = new Mirror(model);
      await followKernel(model, mirror);
    },
    async render({ model, el }) {
      mirror.greet();
      const id = model.get("_bundle");
      const bundle = await importBundle(id, () => model.widget_manager.get_model(id));
      const unmount = bundle.mount(model.get("_kind"), mirror, el);
      mirror.countView(1);
      return () => {
        unmount();
        mirror.countView(-1);
      };
    },
  };
};

export default widget;
