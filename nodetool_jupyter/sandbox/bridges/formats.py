"""`format`: the main options of `Intl`, on Babel."""

import copy
import datetime
import decimal
from collections.abc import Callable
from typing import Any

from babel import Locale, UnknownLocaleError, dates, lists, numbers

from ...core.errors import ScriptError
from ...core.values import Json
from ...core.wording import brief, suggest

_STYLES = ("full", "long", "medium", "short")
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_NAMED_OFFSETS: dict[tuple[str, object], str] = {
    ("day", -1): "yesterday",
    ("day", 0): "today",
    ("day", 1): "tomorrow",
    ("second", 0): "now",
} | {
    (unit, offset): f"{word} {unit}" for unit in _UNITS[:4] for offset, word in ((-1, "last"), (0, "this"), (1, "next"))
}


def _options(given: Json | None, **known: Any) -> tuple[Locale, Json]:
    """`known` has each option's default, or a tuple of its choices with the default first."""
    given = {name: value for name, value in (given or {}).items() if value is not None}
    tag = str(given.pop("locale", "en-US"))
    for name, value in given.items():
        if name not in known:
            raise ScriptError(f"The option {name!r} is not available. {suggest(name, ['locale', *known], 'options')}")
        if isinstance(known[name], tuple) and value not in known[name]:
            raise ScriptError(f"{name} takes one of {', '.join(filter(None, known[name]))}, not {brief(value)}")
    defaults = {name: value[0] if isinstance(value, tuple) else value for name, value in known.items()}
    try:
        return Locale.parse(tag.replace("-", "_")), defaults | given
    except ValueError, UnknownLocaleError:
        raise ScriptError(f"There is no locale {tag!r}") from None


def _finite(value: object) -> decimal.Decimal:
    if isinstance(value, bool) or not isinstance(value, int | float) or not decimal.Decimal(value).is_finite():
        raise ScriptError(f"format takes a finite number, not {brief(value)}")
    return decimal.Decimal(str(value))


def _number(value: object, given: Json | None = None) -> str:
    locale, options = _options(
        given,
        style=("decimal", "currency", "percent"),
        currency=None,
        minimumFractionDigits=None,
        maximumFractionDigits=None,
        useGrouping=True,
    )
    style, currency = options["style"], None
    if style == "currency":
        currency = str(options["currency"]).upper()
        if not numbers.is_currency(currency):
            raise ScriptError("The currency style needs a currency code, such as USD")
    patterns = {
        "decimal": locale.decimal_formats[None],
        "percent": locale.percent_formats[None],
        "currency": locale.currency_formats["standard"],
    }
    pattern = copy.copy(patterns[style])
    usual = (numbers.get_currency_precision(currency),) * 2 if currency else pattern.frac_prec
    least, most = options["minimumFractionDigits"], options["maximumFractionDigits"]
    most = max(usual[1], least or 0) if most is None else most
    least = min(usual[0], most) if least is None else least
    if not 0 <= least <= most <= 100:
        raise ScriptError("Fraction digits must be from 0 to 100, with the minimum not above the maximum")
    pattern.frac_prec = int(least), int(most)
    # Intl rounds halves away from zero.
    with decimal.localcontext(prec=500, rounding=decimal.ROUND_HALF_UP):
        grouping = bool(options["useGrouping"])
        return str(pattern.apply(_finite(value), locale, currency, currency_digits=False, group_separator=grouping))


def _date(when: object, given: Json | None = None) -> str:
    locale, options = _options(given, dateStyle=(None, *_STYLES), timeStyle=(None, *_STYLES), timeZone="UTC")
    if isinstance(when, str):
        moment = datetime.datetime.fromisoformat(when)
        moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
    else:
        moment = datetime.datetime.fromtimestamp(float(_finite(when)) / 1000, datetime.UTC)
    moment = moment.astimezone(dates.get_timezone(options["timeZone"]))
    date_style, time_style = options["dateStyle"], options["timeStyle"]
    if not (date_style or time_style):
        return dates.format_skeleton("yMd", moment, locale=locale)
    day = date_style and dates.format_date(moment, date_style, locale)
    time = time_style and dates.format_time(moment, time_style, locale=locale).replace("\u202f", " ")
    if not (day and time):
        return str(day or time)
    return str(dates.get_datetime_format(date_style, locale)).replace("'", "").format(time, day)


def _relative_time(value: object, unit: object, given: Json | None = None) -> str:
    locale, options = _options(given, numeric=("always", "auto"), style=("long", "short", "narrow"))
    count, unit = _finite(value), str(unit).removesuffix("s")
    if unit not in _UNITS:
        raise ScriptError(f"There is no unit {unit!r}. {suggest(unit, _UNITS, 'units')}")
    # Babel has no words such as "yesterday", so other languages always get a number.
    if options["numeric"] == "auto" and locale.language == "en" and (unit, count) in _NAMED_OFFSETS:
        return _NAMED_OFFSETS[unit, count]
    fields = locale._data["date_fields"]  # Its public function would choose its own unit and round.
    patterns = (fields.get(f"{unit}-{options['style']}") or fields[unit])["past" if count < 0 else "future"]
    pattern = patterns.get(locale.plural_form(abs(count))) or patterns["other"]
    return str(pattern).replace("{0}", numbers.format_decimal(abs(count), locale=locale))


def _list(items: object, given: Json | None = None) -> str:
    locale, options = _options(given, type=("conjunction", "disjunction", "unit"), style=("long", "short", "narrow"))
    if not isinstance(items, list):
        raise ScriptError(f"format.list takes a list, not {brief(items)}")
    kind = {"conjunction": "standard", "disjunction": "or", "unit": "unit"}[options["type"]]
    style: Any = f"{kind}-{options['style']}".removesuffix("-long")
    return lists.format_list([str(item) for item in items], style, locale)


FORMATS: dict[str, Callable[..., str]] = {
    "number": _number,
    "date": _date,
    "relativeTime": _relative_time,
    "list": _list,
}
