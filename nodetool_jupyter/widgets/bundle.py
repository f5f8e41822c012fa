"""The front end's code, sent once however many widgets use it."""

import anywidget
import traitlets

from ..core.static import static_text


class _Bundle(anywidget.AnyWidget):
    _esm = "export default {}"
    script = traitlets.Unicode().tag(sync=True)
    style_sheet = traitlets.Unicode().tag(sync=True)


_bundle: _Bundle | None = None


def bundle_id() -> str:
    global _bundle
    if _bundle is None or _bundle.comm is None:
        _bundle = _Bundle(script=static_text("widgets.js"), style_sheet=static_text("widgets.css"))
    return str(_bundle.model_id)
