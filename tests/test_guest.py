"""The globals that need no grant, and how a body is rewritten."""

import hashlib
import hmac
import uuid

import pytest

import nodetool_jupyter as nt

from .support import evaluate, script


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (
            "[toBase64('é🙂'), toHex('é'), [...fromHex('00ff')], [...fromBase64('-_8')]]",
            ["w6nwn5mC", "c3a9", [0, 255], [251, 255]],
        ),
        ("new TextEncoder().encode('é\\ud800')", "é\ufffd".encode()),
        ("new TextDecoder().decode(fromHex('efbbbf61ff'))", "a\ufffd"),
        ("new TextDecoder('latin1').decode(fromHex('e980'))", "é€"),
        ("((d) => d.decode(fromHex('f09f'), {stream: true}) + d.decode(fromHex('9982')))(new TextDecoder())", "🙂"),
        ("new URL('../b c?x=1#h', 'https://bücher.example/a/z/').href", "https://xn--bcher-kva.example/a/b%20c?x=1#h"),
        ("String(new URLSearchParams({a: 'x y&', b: 'é'}))", "a=x+y%26&b=%C3%A9"),
        ("await crypto.digest('SHA-256', 'é')", hashlib.sha256("é".encode()).digest()),
        ("await crypto.hmac('sha512', 'k', fromHex('00'))", hmac.digest(b"k", b"\0", "sha512")),
        ("[crypto.getRandomValues(7).length, crypto.getRandomValues(new Uint32Array(64)).some(Boolean)]", [7, True]),
        ("await format.number(1234567.891)", "1,234,567.891"),
        ("await format.number(2.5, {maximumFractionDigits: 0})", "3"),
        ("await format.number(1234.5, {locale: 'de-DE', style: 'currency', currency: 'EUR'})", "1.234,50\xa0€"),
        ("await format.number(1234.5, {style: 'currency', currency: 'JPY', useGrouping: false})", "¥1235"),
        ("await format.number(0.256, {style: 'percent', minimumFractionDigits: 1})", "25.6%"),
        ("await format.date(0)", "1/1/1970"),
        (
            "await format.date(new Date(0), {dateStyle: 'medium', timeStyle: 'short', timeZone: 'Asia/Tokyo'})",
            "Jan 1, 1970, 9:00 AM",
        ),
        ("await format.date(0, {dateStyle: 'long', locale: 'fr'})", "1 janvier 1970"),
        ("await format.relativeTime(-36, 'hours')", "36 hours ago"),
        ("await format.relativeTime(1, 'day', {numeric: 'auto'})", "tomorrow"),
        ("await format.list(['a', 'b', 'c'], {type: 'disjunction'})", "a, b, or c"),
        ("await parallelMap([3, 1, 2], async (n, i) => { await sleep(n); return [n, i] })", [[3, 0], [1, 1], [2, 2]]),
        ("new Date(0).getHours()", 0),
    ],
)
def test_a_global_gives(expression, expected):
    assert evaluate(expression) == expected


def test_uuids_are_valid_and_differ():
    made = evaluate("[crypto.randomUUID(), crypto.randomUUID()]") + evaluate("[crypto.randomUUID()]")
    assert ({uuid.UUID(text).version for text in made}, len(set(made))) == ({4}, 3)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("await crypto.digest('MD5', '')", "The algorithms are"),
        ("crypto.getRandomValues(1e9)", "0 to 65536"),
        ("await format.number(1, {notation: 'compact'})", "'notation' is not available"),
        ("await format.number(1, {locale: 'xx-nope'})", "no locale"),
        ("await format.number('1')", "finite number"),
        ("new TextDecoder('utf-8', {fatal: true}).decode(fromHex('ff'))", "TypeError"),
    ],
)
def test_a_global_refuses(expression, message):
    with pytest.raises(nt.ScriptError, match=f"{message}.*line 2"):
        evaluate(expression)


def test_host_calls_start_when_invoked():
    # In sequence these would take 40 s, more than the timeout.
    assert evaluate("(await Promise.all(Array.from({length: 200}, () => sleep(200)))).length") == 200


def test_parallel_map_keeps_to_its_concurrency_and_stops_at_a_failure():
    before = """
        let now = 0, most = 0, started = 0;
        const work = async (n) => { started++; most = Math.max(most, ++now);
            await sleep(1); now--; if (n == 5) throw n };
        const failed = await parallelMap(Array(99).keys(), work, 3).catch((n) => n);
    """
    most, failed, started = evaluate("[most, failed, started]", before)
    assert (most, failed, started < 10) == (3, 5, True)


def test_an_ignored_locale_is_reported():
    assert "Use format.number" in script("await output('out', (1).toLocaleString('de'))").run().logs[0]


@pytest.mark.parametrize(
    "code",
    [
        "Promise.reject(new Error('lost'))",
        "(async () => { throw new Error('lost') })()",
        "[1].forEach(async () => { await sleep(5); throw new Error('lost') })",
        "async function f() { throw new Error('lost') } f()",
        "({ async m() { throw new Error('lost') } }).m()",
        "class A { static async m() { throw new Error('lost') } } const kept = A.m()",
        "new Promise(() => { throw new Error('lost') })",
        "Promise.resolve().then(() => { throw new Error('lost') })",
        "Promise.all([Promise.reject(new Error('lost'))]).finally(() => {})",
        "workspace.read('lost')",
        "parallelMap([1], () => { throw new Error('lost') })",
    ],
)
def test_an_unhandled_rejection_fails_the_run(code):
    run = script(f"await output('out', 1);\n{code}").run()
    assert (run.ok, run.outputs) == (False, {})
    assert run.error.startswith("Unhandled rejection")
    assert "lost" in run.error
    assert "(line 2," in run.error


@pytest.mark.parametrize(
    "code",
    [
        "try { await fail() } catch {}",
        "await fail().catch(() => {})",
        "const later = fail(); await sleep(1); await later.then(null, () => {})",
        "await Promise.allSettled([fail(), fail()])",
        "await Promise.all([fail(), fail()]).catch(() => {})",
        "await Promise.any([fail(), 1])",
        "await (async () => fail())().catch(() => {})",
        "try { for await (const x of (async function* () { yield fail() })()); } catch {}",
        "await Promise.race([1, sleep(5000).then(fail)])",
        "await new Promise((resolve) => resolve(fail())).catch(() => {})",
    ],
)
def test_a_handled_rejection_does_not(code):
    run = script(f"const fail = async () => {{ throw new Error() }}; {code}; await output('out', 1)").run(timeout=4)
    assert run.error is None


def test_work_that_was_not_awaited_still_finishes():
    assert script("[1, 2].forEach(async (n) => { await sleep(n); await emit('out', n) })")() == {"out": [1, 2]}


def test_async_functions_of_every_form_keep_their_meaning():
    before = """
        const early = await hoisted(1, 2);
        async /* ( */ function hoisted(a, b = (3)) // )
        { var a = a + arguments.length; return a }
        class Base { name() { return "base" } }
        class Kid extends Base { #n = 5; static async ["a" + "sync"]() { return 4 }
          async name() { return super.name() + this.#n } field = async x => ({x}) }
        const curried = async a => async b => a + b
        const named = async function self(n) { return n ? self(n - 1) : "end" }
        const object = { async async() { return this.n }, n: 7, f: async function () { return this.n } }
        const takes = async ({a}) => a
        const kid = new Kid()
    """
    parts = (
        "early, await Kid.async(), await kid.name(), await kid.field(1), await (await curried(1))(2), await named(2), "
        "await object.async(), await object.f(), await takes().catch(() => 'rejected'), curried.name, "
        "takes({}) instanceof Promise"
    )
    expected = [3, 4, "base5", {"x": 1}, 3, "end", 7, 7, "rejected", "curried", True]
    assert evaluate(f"[{parts}]", before) == expected


@pytest.mark.parametrize(
    "before",
    [
        "",
        "'é🙂🙂'; ",
        "const f = async (x) => x, g = async function () {}; ",
        "import '@nodetool-ai/sandbox-qr'; ",
        "\t",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_error_points_at_the_users_own_line_and_column(before, newline):
    code = f"await output('out', 1);{newline}{before}throw new Error('x')"
    assert f"(line 2, column {len(before + 'throw new ') + 1})" in script(code).run().error
    issue = script(code.replace("throw new Error('x')", "nothing")).validate().errors[0]
    assert (issue.line, issue.column) == (2, len(before) + 1)


def test_an_error_inside_a_pack_points_at_the_call():
    error = (
        script("import yaml from '@nodetool-ai/sandbox-yaml';\n\nawait output('out', yaml.load('a: [['))").run().error
    )
    assert error.startswith("YAMLException")
    assert "(line 3, column" in error


def test_a_race_drops_only_calls_from_before_it():
    assert script("await Promise.race([1, sleep(5000)]); sleep(9).then(() => output('out', 1))").run(timeout=4).outputs


def test_a_missing_await_is_reported():
    assert "await missing" in script("await output('out', workspace.list().length)").run().logs[0]


@pytest.mark.parametrize(
    ("before", "expression"),
    [
        ("", "new globalThis['Date'](Date.now())"),
        ("const { now } = Date;", "new Date(now())"),
        ("import { parseISO } from '@nodetool-ai/sandbox-dates';", "parseISO('2024-01-31')"),
        ("import { load } from '@nodetool-ai/sandbox-yaml';", "load('2024-01-31')"),
        ("import { datetime } from '@nodetool-ai/sandbox-rrule';", "datetime(2024, 1, 31)"),
    ],
)
def test_nan_invalidates_a_date_from_any_source(before, expression):
    assert evaluate("String(date)", f"{before} const date = {expression}; date.setMonth(NaN);") == "Invalid Date"
