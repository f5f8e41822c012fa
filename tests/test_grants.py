"""Secrets, files and the network: nothing without a grant."""

import gzip
import json
import time
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.addresses import reach_of
from nodetool_jupyter.sandbox.bridges import fetch

from .support import CODE, document, evaluate, node, script, serving, write

VALUE = 's3cr3t/+ "value'
READ = "await output('out', await getSecret('TOKEN'))"
WORKSPACE = Path(".nodetool/workspace")


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", VALUE)


def granted(code, inputs=(), **grant):
    made = script(code, inputs, secrets=list(grant.get("secrets", ())))
    made.grant(**grant)
    return made


def test_a_secret_needs_a_declaration_and_a_grant():
    assert "not declared" in script(READ).run().error
    reader = script(READ, secrets=["TOKEN"])
    assert 'script.grant(secrets="TOKEN")' in reader.run().error
    reader.grant(secrets="TOKEN")
    assert reader() == {"out": VALUE}
    assert "not declared" in script(READ).run().error
    assert "not granted" in script(READ + ";", secrets=["TOKEN"]).run().error
    reader.revoke()
    assert "not granted" in reader.run().error


def test_a_grant_belongs_to_its_project(tmp_path):
    reader = granted(READ, secrets=["TOKEN"])
    with nt.Project(tmp_path / "other").activate():
        assert "not granted" in script(READ, secrets=["TOKEN"]).run().error
    assert reader.run().error is None


def test_an_unset_secret():
    code = """const {get, tryGet, list} = nodetool.secrets;
        await output('out', [typeof await getSecret('NONE'), await tryGet('NONE'),
            await get('NONE').catch(String), await list()])"""
    kind, tried, thrown, listed = granted(code, secrets=["NONE", "TOKEN"])()["out"]
    assert (kind, tried, "not set" in thrown, listed) == ("undefined", None, True, ["TOKEN"])


def test_secret_values_are_masked_in_logs_and_errors():
    code = """const s = await getSecret('TOKEN'); await output('out', 1);
        console.log(s, {s}, encodeURIComponent(s), toBase64(s)); await workspace.read(s)"""
    run = granted(code, secrets=["TOKEN"]).run()
    assert run.logs == ['[TOKEN] {"s":"[TOKEN]"} [TOKEN] [TOKEN]']
    assert "[TOKEN]" in run.error
    assert "s3cr3t" not in run.error


def test_a_providers_key_is_never_a_guest_secret():
    nt.profiles.save("work", nt.Profile(model="m", endpoint="https://models.example", env_var="TOKEN"))
    assert "provider's key" in granted(READ, secrets=["TOKEN"]).run().error


def test_a_file_grants_itself_nothing_and_a_grant_ends_with_its_code():
    wishes = {"secrets": ["TOKEN"], "allow_local_network": True, "allow_host_filesystem": True}
    path = write("a.json", document([node("js", CODE, code=READ, **wishes)]))
    wf, before = nt.Workflow.open(path), path.read_bytes()
    with pytest.raises(nt.RunError, match=r'wf.grant\("js", secrets="TOKEN"\)'):
        wf.run()
    wf.grant("js", secrets="TOKEN")
    wf.close()
    wf = nt.Workflow.open(path)
    assert (wf.run()["js"], path.read_bytes()) == (VALUE, before)
    for change, message in (({"code": READ + " "}, "not granted"), ({"secrets": []}, "not declared")):
        wf.set("js", **change)
        assert message in wf.start().wait().error
        wf.undo()
    with pytest.raises(nt.EditError, match="Declare it first"):
        wf.grant(secrets="OTHER")


def test_the_workspace():
    before = """
        await workspace.write('a/é.txt', '\\ufeffhi'); await workspace.writeBytes('b.bin', fromHex('00ff'));
        await workspace.copy('a/é.txt', 'c/copy.txt'); await workspace.move('b.bin', 'd/e.bin');
        await workspace.mkdir('x/y'); await workspace.remove('x/y');
    """
    calls = ["read('c/copy.txt')", "readBytes('d/e.bin')", "list()", "stat('b.bin')", "stat('d/e.bin')", "root()"]
    text, content, listed, missing, stat, root = evaluate(
        f"[{','.join(f'await workspace.{c}' for c in calls)}]", before
    )
    assert (text, content, listed, missing) == ("hi", b"\0\xff", ["a", "c", "d", "x"], {"exists": False})
    assert (stat["size"], stat["isFile"], root) == (2, True, str(WORKSPACE.resolve()))


@pytest.mark.parametrize(
    "path", ["../../mine/a.txt", "{outside}/a.txt", "folder/a.txt", "file", "dangling", "x/../../scripts.db"]
)
@pytest.mark.parametrize("call", ["read(P)", "write(P, 'x')", "stat(P)", "copy('own', P)", "copy(P, 'own')", "list(P)"])
def test_the_workspace_cannot_be_left(tmp_path, path, call):
    outside = tmp_path / "mine"
    outside.mkdir()
    (outside / "a.txt").write_text("private")
    WORKSPACE.mkdir(parents=True)
    (WORKSPACE / "own").write_text("own")
    for name, target in (("folder", outside), ("file", outside / "a.txt"), ("dangling", outside / "new")):
        (WORKSPACE / name).symlink_to(target)
    with pytest.raises(nt.ScriptError, match="outside the workspace"):
        evaluate(f"await workspace.{call.replace('P', 'inputs.path')}", path=path.format(outside=outside))
    assert [(entry.name, entry.read_text()) for entry in outside.iterdir()] == [("a.txt", "private")]


def test_moving_or_removing_a_link_leaves_its_target(tmp_path):
    (tmp_path / "a.txt").write_text("private")
    WORKSPACE.mkdir(parents=True)
    (WORKSPACE / "link").symlink_to(tmp_path / "a.txt")
    assert evaluate("await workspace.list()", "await workspace.move('link', 'b'); await workspace.remove('b');") == []
    assert (tmp_path / "a.txt").read_text() == "private"


def test_a_workspace_that_is_itself_a_link_leads_nowhere(tmp_path):
    WORKSPACE.parent.mkdir()
    WORKSPACE.symlink_to(tmp_path)
    with pytest.raises(nt.ScriptError, match="outside the workspace"):
        evaluate("await workspace.list()")


def test_a_granted_folder_opens_but_not_the_grants_in_it(tmp_path):
    (tmp_path / "a.txt").write_text("data")
    reader = granted("await output('out', await workspace.read(inputs.path))", ["path"], folders=tmp_path)
    assert reader(path=tmp_path / "a.txt") == {"out": "data"}
    assert "no grant covers" in reader.run({"path": tmp_path / "home" / "grants.json"}).error


@pytest.mark.parametrize(
    ("reach", "addresses"),
    [
        ("public", "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34"),
        ("local", "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 ::1 :: fd12::1 fec0::1"),
        ("local", "::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::10.0.0.1"),
        ("never", "169.254.169.254 ::ffff:169.254.169.254 fe80::1%eth0 fd00:ec2::254 100.100.100.200 224.0.0.1"),
    ],
)
def test_addresses_are_classified(reach, addresses):
    assert {address: reach_of(address) for address in addresses.split()} == dict.fromkeys(addresses.split(), reach)


@pytest.fixture
def site():
    seen = []

    def answer(request):
        seen.append(request)
        route, _, rest = request.path[1:].partition("/")
        match route:
            case "to":
                return 307, {"Location": rest}, b""
            case "loop":
                return 302, {"Location": "/loop"}, b""
            case "large":
                return 200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 2_000_000)
            case "latin":
                return 404, {"Content-Type": "text/plain; charset=latin-1", "Set-Cookie": "a=b"}, b"\xe9"
            case "slow":
                time.sleep(1)
        return 200, {"X-Kind": "echo"}, json.dumps({"method": request.command, "body": request.body.hex()}).encode()

    with serving(answer) as url:
        yield url, seen


GET = "await output('out', await fetch(inputs.url, inputs.options))"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_fetch_refuses_a_private_address_without_a_grant(site, host):
    url, seen = site
    run = script(GET, ["url", "options"]).run({"url": url.replace("127.0.0.1", host)})
    assert ("local_network=True" in run.error, seen) == (True, [])


def test_fetch_checks_the_address_that_it_really_connected_to(site, monkeypatch):
    async def no_addresses(host):
        return []

    url, seen = site
    assert granted(GET, ["url", "options"], local_network=True)(url=url)["out"]["ok"]
    monkeypatch.setattr(fetch, "resolve", no_addresses)
    assert "private address" in script(GET + ";", ["url", "options"]).run({"url": url}).error
    assert len(seen) == 1


def test_fetch_checks_each_redirect(site, monkeypatch):
    url, seen = site
    reached = []
    monkeypatch.setattr(fetch, "reach_of", lambda address: "public" if address == "127.0.0.1" else reach_of(address))
    with serving(reached.append, "127.0.0.2") as private:
        error = script(GET, ["url", "options"]).run({"url": f"{url}/to/{private}"}).error
    assert ("refused 127.0.0.2" in error, len(seen), reached) == (True, 1, [])


def test_a_response(site):
    code = """const r = await fetch(inputs.url + '/latin'), echo = await fetch(inputs.url);
        await output('out', [r.ok, r.status, r.body, await r.text(), await r.bytes(), r.json ?? null,
                             echo.json.method, echo.headers['x-kind'], echo.headers.get('X-Kind')])"""
    out = granted(code, ["url"], local_network=True)(url=site[0])["out"]
    assert out == [False, 404, "é", "é", b"\xe9", None, "GET", "echo", "echo"]
    assert site[1][-1].headers["Cookie"] is None
    mistaken = granted("await output('out', (await fetch(inputs.url)).json())", ["url"], local_network=True)
    assert "no parentheses" in mistaken.run({"url": site[0]}).error


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ("'é'", "é".encode()),
        ("fromHex('00ff')", b"\0\xff"),
        ("{a: 1}", b'{"a": 1}'),
        ("new URLSearchParams({a: 'b c'})", b"a=b+c"),
    ],
)
def test_a_request_body(site, body, sent):
    code = f"await output('out', (await fetch(inputs.url, {{method: 'post', body: {body}}})).json)"
    assert granted(code, ["url"], local_network=True)(url=site[0])["out"] == {"method": "POST", "body": sent.hex()}


def test_credentials_do_not_follow_a_redirect_to_another_site(site):
    url, seen = site
    getter = granted(GET, ["url", "options"], local_network=True)
    for target in (url, url.replace("127.0.0.1", "localhost")):
        assert getter(url=f"{url}/to/{target}", options={"headers": {"X-Api-Key": "k"}})["out"]["ok"]
    assert [request.headers["X-Api-Key"] for request in seen] == ["k", "k", "k", None]


def test_fetch_limits(site):
    url, _ = site
    getter = granted(GET, ["url", "options"], local_network=True)
    assert "Response limit" in getter.run({"url": f"{url}/large"}).error
    assert len(getter.run({"url": f"{url}/large"}, max_response_mb=2).outputs["out"]["body"]) == 2_000_000
    assert "Redirect limit" in getter.run({"url": f"{url}/loop"}).error
    assert "Fetch timeout" in getter.run({"url": f"{url}/slow"}, fetch_timeout=0.1).error
    assert "http://" in getter.run({"url": "file:///a.txt"}).error
    assert "line break" in getter.run({"url": url, "options": {"headers": {"a": "b\r\nc: d"}}}).error
    many = granted(
        "for (let i = 0; i < 21; i++) await fetch(inputs.url); await output('out', 1)", ["url"], local_network=True
    )
    assert ("Fetch limit" in many.run({"url": url}).error, many.run({"url": url}, max_fetches=21).ok) == (True, True)


def test_pieces_and_embeddings_of_a_secret_are_masked(monkeypatch):
    monkeypatch.setenv("TOKEN", token := "ghp_0123456789abcdefghijklmnopqrstuvwxyz")
    code = (
        "const t = await getSecret('TOKEN'); console.log(t.slice(9), toBase64('user:' + t)); await output('out', [t])"
    )
    case = granted(code, secrets=["TOKEN"]).test([{"expect": {"out": 1}}]).results[0]
    assert (case.logs, case.mismatches[0].actual) == (["[TOKEN] dXNlcjpn[TOKEN]"], ["[TOKEN]"])
    assert token[-10:] not in repr(case) + case._repr_html_()


def test_a_long_integer_in_a_response_stays_exact():
    with serving(lambda _: (200, {}, b'{"id": 1234567890123456789, "x": 0.12345678901234567}')) as url:
        getter = granted("await output('out', (await fetch(inputs.url)).json)", ["url"], local_network=True)
        assert getter(url=url)["out"] == {"id": 1234567890123456789, "x": 0.12345678901234567}
