import type { CellModel, Languages, Notebooks } from "./jupyter";

const MAGICS = { "%%jsscript": "text/javascript", "%%jstest": "text/x-yaml" };

export function highlightMagics(notebooks: Notebooks, languages: Languages): void {
  const followed = new WeakSet<CellModel>();
  notebooks.widgetAdded.connect((_, panel) => {
    function follow(cell: CellModel) {
      const update = async () => {
        // In JupyterLab 4.4, the language that loads last wins, even if it was asked for first.
        await languages.getLanguage(cell.mimeType);
        const magic = /^\s*(%%\w+)/.exec(cell.sharedModel.getSource())?.[1];
        const own = MAGICS[magic as keyof typeof MAGICS];
        if (own || Object.values(MAGICS).includes(cell.mimeType)) cell.mimeType = own ?? panel.content.codeMimetype;
      };
      followed.add(cell);
      cell.sharedModel.changed.connect(update);
      // The notebook sets its own language again when the kernel changes.
      cell.mimeTypeChanged.connect(update);
      void update();
    }
    const scan = () => {
      for (const cell of panel.model?.cells ?? []) if (cell.type === "code" && !followed.has(cell)) follow(cell);
    };
    panel.model?.cells.changed.connect(scan);
    scan();
  });
}
