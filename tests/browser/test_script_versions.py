"""A linked node's code, its `%%jsscript` cell and its file, edited in turn."""

from playwright.sync_api import expect

SCRIPT = '%%jsscript greet --in name --out text\nawait output("text", "cell " + inputs.name);'
CELLS = [
    "%load_ext nodetool_jupyter\nimport nodetool_jupyter as nt",
    SCRIPT,
    "%%jstest greet\n- {name: runs, inputs: {name: a}}",
    "wf = nt.Workflow.open('a.workflow.json', create=True)\nwf.add(greet, 'js', name='a')",
    "wf",
    '%jsscript run greet name="a"',
    "%jsscript test greet",
]
NODE_CODE = "wf.nodes['js'].properties['code']"
SCRIPT_CELL_INDEX, ADD_CELL_INDEX, RUN_CELL_INDEX, TEST_CELL_INDEX = 1, 3, 5, 6


def create_code(word):
    return f'console.log("{word} ran"); await output("text", "{word} " + inputs.name);'


def type_in_node(notebook, word):
    editor = notebook.editor()
    editor.fit()
    editor.select("js")
    editor.inspector.locator(".cm-content").click()
    notebook.page.keyboard.press("Control+a")
    notebook.page.keyboard.insert_text(create_code(word))
    editor.select("js")
    notebook.reaches(NODE_CODE, create_code(word))
    return editor.inspector.get_by_role("region", name="Script")


def set_script_cell(notebook, source):
    cell = f"window.jupyterapp.shell.currentWidget.model.cells.get({SCRIPT_CELL_INDEX})"
    notebook.page.evaluate(f"source => {cell}.sharedModel.setSource(source)", source)


def test_replaced_node_code_is_kept_and_a_saved_version_runs_everywhere(notebook):
    notebook.open(*CELLS).run_all()

    # An edited node keeps its code when the cell changes, after a restart and without one.
    type_in_node(notebook, "first")
    set_script_cell(notebook, f"{SCRIPT}\n// a comment")
    notebook.value("str(wf.save())")
    notebook.restart()
    notebook.run_all()
    expect(notebook.output(ADD_CELL_INDEX)).to_contain_text("js: keeps its other code, while greet is now version 3")
    assert notebook.value(NODE_CODE) == create_code("first")
    panel = type_in_node(notebook, "second")
    set_script_cell(notebook, f"{SCRIPT}\n// another comment")
    notebook.run(SCRIPT_CELL_INDEX, ADD_CELL_INDEX)
    expect(notebook.output(ADD_CELL_INDEX)).to_contain_text("js: keeps its other code, while greet is now version 4")
    assert notebook.value(NODE_CODE) == create_code("second")

    # Taking a version of the script stores the node's code first.
    type_in_node(notebook, "third")
    panel.get_by_label("Compare with a version").select_option("4")
    panel.get_by_role("button", name="Use version 4").click()
    expect(panel).to_contain_text("its previous code is kept as version 5")
    assert notebook.value("nt.jsscripts.get('greet', 5).code") == create_code("third")
    panel.get_by_label("Compare with a version").select_option("5")
    panel.get_by_role("button", name="Use version 5").click()
    expect(panel).to_contain_text("its previous code is kept as version 4")
    notebook.reaches(NODE_CODE, create_code("third"))

    # Save version reaches the magics and the variable, and the unchanged cell does not revert it.
    type_in_node(notebook, "saved").get_by_role("button", name="Save version").click()
    expect(panel).to_contain_text("greet, version 6")
    notebook.run(RUN_CELL_INDEX, TEST_CELL_INDEX)
    expect(notebook.output(TEST_CELL_INDEX)).to_contain_text("1 passed")
    expect(notebook.output(RUN_CELL_INDEX)).to_contain_text("saved a")
    assert notebook.value("[greet.run({'name': 'a'}).outputs, greet.test().results[0].logs]") == [
        {"text": "saved a"},
        ["saved ran"],
    ]
    notebook.run(SCRIPT_CELL_INDEX, ADD_CELL_INDEX)
    expect(notebook.output(SCRIPT_CELL_INDEX)).to_contain_text("stays at the newer version 6, from the editor")
    assert notebook.value(NODE_CODE) == create_code("saved")

    # The editor's Run button follows an edit of the file.
    (notebook.folder / "scripts/greet.js").write_text(create_code("file"))
    notebook.editor().button("Run").click()
    expect(notebook.editor().result("js")).to_have_text("file a")
    expect(notebook.editor().root).to_contain_text("js: updated to version 7 of greet, from a change on disk")
