import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.extras import require


@pytest.mark.parametrize("module", ["absent_library", "absent_library.part"])
def test_a_missing_library_names_its_extra(module):
    with pytest.raises(nt.NodetoolError, match=r"needs absent_library\. .*nodetool-jupyter\[media\]"):
        require(module, "media")


@pytest.mark.parametrize("source", ["raise ImportError('needs numpy_9')", "import numpy_9"])
def test_a_library_that_does_not_load_says_why(tmp_path, monkeypatch, source):
    (tmp_path / "broken_library.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(nt.NodetoolError, match=r"broken_library is installed, but does not load: .*numpy_9"):
        require("broken_library", "media")
