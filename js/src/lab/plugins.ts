import { addChat } from "./chat";
import { createWorkflow, registerWorkflowFiles } from "./files";
import type { App, Languages, Notebooks, Restorer, Shared } from "./jupyter";
import { highlightMagics } from "./magics";

const NEW_WORKFLOW = "nodetool-jupyter:new-workflow";
const ICON = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 16 16"><path class="jp-icon3" fill="#616161"
  d="M1 6h5v1.5h1.5V3H10V1.5h5v4h-5V4H8.5v8H10v-1.5h5v4h-5V13H7.5V8.5H6V10H1z"/></svg>`;

export function plugins(shared: Shared): object[] {
  const { INotebookTracker } = shared["@jupyterlab/notebook"];
  const icon = new shared["@jupyterlab/ui-components"].LabIcon({ name: "nodetool-jupyter:workflow", svgstr: ICON });
  const plugin = (name: string, details: object) => ({ id: `nodetool-jupyter:${name}`, autoStart: true, ...details });
  return [
    plugin("magics", {
      requires: [INotebookTracker, shared["@jupyterlab/codemirror"].IEditorLanguageRegistry],
      activate: (_: App, notebooks: Notebooks, languages: Languages) => highlightMagics(notebooks, languages),
    }),
    plugin("chat", {
      requires: [INotebookTracker],
      activate: (app: App, notebooks: Notebooks) => addChat(shared, app, notebooks, icon),
    }),
    plugin("files", {
      optional: [shared["@jupyterlab/application"].ILayoutRestorer, shared["@jupyterlab/launcher"]?.ILauncher].filter(
        Boolean,
      ),
      activate(app: App, restorer?: Restorer, launcher?: { add(item: object): void }) {
        registerWorkflowFiles(shared, app, icon, restorer);
        const execute = ({ cwd = "" }) => createWorkflow(app, cwd);
        app.commands.addCommand(NEW_WORKFLOW, {
          label: "New workflow",
          caption: "Create a workflow file",
          icon,
          execute,
        });
        launcher?.add({ command: NEW_WORKFLOW, category: "Other", rank: 1 });
      },
    }),
  ];
}
