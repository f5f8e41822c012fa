"""Files and HTTP responses as text."""

from pathlib import Path

import pytest

import nodetool_jupyter as nt

from .support import CODE, serving


def read_file(content, **options):
    Path("t.txt").write_bytes(content)
    wf = nt.Workflow()
    wf.add("notebook.files.ReadText", "text", path="t.txt", **options)
    return wf.run()["text"]


@pytest.mark.parametrize("text", ["", "café", "Zoë\n", "£5", "5 €", "Ærø", "naïve", "it’s", "città", "São João"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_short_western_text_is_decoded(text, encoding):
    assert read_file(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_saved_page_has_its_declared_encoding_unless_it_is_utf_8(encoding):
    page = '<meta charset="gbk">今日'
    assert read_file(page.encode(encoding)) == page


def test_an_explicit_encoding_is_strict():
    assert read_file("Łódź".encode("cp1250"), encoding="cp1250") == "Łódź"
    with pytest.raises(nt.RunError, match="is not utf-8 text"):
        read_file(b"caf\xe9", encoding="utf-8")
    with pytest.raises(nt.RunError, match="Unknown encoding 'klingon'"):
        read_file(b"a", encoding="klingon")


def test_the_workspace_decodes_as_read_text_does(wf):
    code = "await workspace.writeBytes('a', fromHex('636166e9')); await output('text', await workspace.read('a'));"
    wf.add(CODE, "read", code=code)
    result = wf.run()
    assert result["read"] == "café"
    assert "Windows-1252" in result.nodes["read"].logs[0]


@pytest.mark.parametrize(
    ("content_type", "text", "encoding"),
    [
        ("text/html", '<meta charset="gbk">今日', "gbk"),
        ("text/html", '<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">東京', "shift_jis"),
        ("text/html; charset=koi8-r", '<meta charset="gbk">да', "koi8-r"),
        ("application/xml", '<?xml version="1.0" encoding="iso-8859-2"?><a>Łódź</a>', "iso-8859-2"),
        ("text/html", "<p>£5 naïve</p>", "cp1252"),
        ("text/csv", "name\nZoë\n", "utf-16"),
        ("text/plain; charset=unknown", "Zoë", "utf-8"),
    ],
)
def test_a_response_is_decoded_by_the_node_and_by_fetch(wf, content_type, text, encoding):
    with serving(lambda request: (200, {"Content-Type": content_type}, text.encode(encoding))) as url:
        wf.add("notebook.http.Request", "node", url=url)
        wf.add(CODE, "fetch", code=f"await output('text', await (await fetch('{url}')).text());")
        for node_id in ("node", "fetch"):
            wf.grant(node_id, local_network=True)
        result = wf.run()
    assert (result["node"], result["fetch"]) == (text, text)


def test_one_invalid_byte_does_not_change_the_encoding_that_a_header_declares(wf):
    with serving(lambda request: (200, {"Content-Type": "text/html; charset=utf-8"}, b"Zo\xc3\xab \xe2")) as url:
        wf.add("notebook.http.Request", "page", url=url)
        wf.grant("page", local_network=True)
        assert wf.run()["page"] == "Zoë \ufffd"
