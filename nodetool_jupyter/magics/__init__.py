"""The magics. Each name is both a cell magic and a line magic."""

from functools import partial, update_wrapper
from typing import Any

from IPython.core.magic import no_var_expand

from ..scripts.replay import set_running_cell
from .cell_tracking import KernelRecords
from .cells import define_script, test_script
from .lines import manage_scripts, run_saved_tests


def register(shell: Any) -> None:
    shell.events.register("pre_run_cell", lambda info: set_running_cell(info.raw_cell))
    shell.events.register("post_run_cell", lambda result: set_running_cell(None))
    kernel_records: KernelRecords = {}
    for name, cell_magic, line_magic in (
        ("jsscript", define_script, manage_scripts),
        ("jstest", test_script, run_saved_tests),
    ):
        magics = update_wrapper(partial(cell_magic, kernel_records), cell_magic), line_magic
        for kind, magic in zip(("cell", "line"), magics, strict=True):

            def call(*text: str, magic: Any = magic) -> Any:
                return magic(shell.user_ns, *text)

            call.__doc__ = magic.__doc__
            shell.register_magic_function(no_var_expand(call), kind, name)
