"""`nodetool-jupyter packs`."""

from argparse import Namespace

from ..api.library import jsscripts
from ..sandbox.compiling import compile_pack
from .output import answer


def list_packs(options: Namespace) -> int:
    packages = jsscripts.packages()
    return answer(options, {"packages": packages}, repr(packages))


def docs(options: Namespace) -> int:
    text = jsscripts.package_docs(options.specifier)
    return answer(options, {"docs": text}, text)


def compile_library(options: Namespace) -> int:
    pack = compile_pack(options.library)
    text = f'{pack.summary}\nImport it from "{pack.specifier}".'
    return answer(options, {"specifier": pack.specifier, "exports": pack.exports}, text)
