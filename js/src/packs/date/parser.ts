// Date.parse with Node's results. The standard defines only the ISO format. For other strings QuickJS drops
// the fields that are out of range, so that it reads "Jan 32 2024" as January 1 and "2024-00-10" as October 2000.

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec";
const ZONE_HOURS = {
  ut: 0,
  utc: 0,
  z: 0,
  gmt: 0,
  edt: -4,
  est: -5,
  cdt: -5,
  cst: -6,
  mdt: -6,
  mst: -7,
  pdt: -7,
  pst: -8,
};

interface Fields {
  /** Year, month and day, in the order in which they were written. */
  date: number[];
  /** Hour, minute, second and millisecond. */
  time: number[];
  namedMonth?: number;
  isAfternoon?: boolean;
  offset?: { sign: number; hours: number; minutes?: number };
}

const isNumber = (token = "") => /^\d/.test(token);
const isSign = (token: string) => token === "+" || token === "-";
const isDay = (value: number) => value >= 1 && value <= 31;
const parseMilliseconds = (fraction: string) => Number(fraction.padEnd(3, "0").slice(0, 3));

// The native parser is right for these, and many times faster.
const COMMON_ISO =
  /^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{3})?(Z|[+-][01]\d:[0-5]\d)?)?$/;
const parseNatively = Date.parse;

export function parseDate(text: string): number {
  if (COMMON_ISO.test(text) || text.startsWith("-000000")) return parseNatively(text);
  const [prefix = "", year, month, day] =
    /^(\d{4}|[+-]\d{6})(?!\d)(?:-(0[1-9]|1[0-2])(?!\d)(?:-(0[1-9]|[12]\d|3[01])(?!\d))?)?/.exec(text) ?? [];
  const date = [year, month, day].filter(Boolean).map(Number);
  const rest = text.slice(prefix.length);
  const isIso = Boolean(prefix) && /^$|^t(?![^\s\0-@])/i.test(rest);
  const fields = isIso
    ? parseIsoTime(date, rest)
    : parseFreeForm(date, prefix ? rest.replace(/^-/, day ? "-" : "") : rest);
  return fields ? computeTimestamp(fields, isIso) : Number.NaN;
}

function parseIsoTime(date: number[], text: string): Fields | null {
  const match = /^(?:t(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:z|([+-])([01]\d|2[0-3]):?([0-5]\d))?)?$/i.exec(text);
  if (!match) return null;
  const [, hour = 0, minute = 0, second = 0, fraction = "", sign, hours = 0, minutes = 0] = match;
  return {
    date,
    time: [Number(hour), Number(minute), Number(second), parseMilliseconds(fraction)],
    offset: { sign: sign === "-" ? -1 : 1, hours: Number(hours), minutes: Number(minutes) },
  };
}

/** Numbers, words and single characters. A parenthesized comment is one "(" token. */
function tokenize(text: string): string[] {
  const tokens: string[] = [];
  let depth = 0;
  for (const token of text.toLowerCase().match(/\d+|[^\s\0-@]+|[\s\S]/g) ?? []) {
    if (!depth) tokens.push(token);
    if (token === "(") depth++;
    else if (token === ")" && depth) depth--;
  }
  return tokens;
}

function parseFreeForm(date: number[], text: string): Fields | null {
  const fields: Fields = { date, time: [] };
  const { time } = fields;
  const tokens = tokenize(text);
  let index = 0;
  let hasNumber = date.length > 0;
  const peek = () => tokens[index] ?? "";
  const take = () => tokens[index++] ?? "";
  const skip = (token: string) => peek() === token && Boolean(take());
  const continuesTime = (value: number) => time.length > 0 && value < ([0, 60, 60, 1000][time.length] ?? 0);
  const endTime = (...values: number[]) => time.push(...[...values, 0, 0].slice(0, 4 - time.length));

  function readNumber(value: number): boolean {
    hasNumber = true;
    if (skip(":")) {
      if (skip(":")) return time.push(value, 0) === 2;
      skip(".");
      return time.push(value) <= 4;
    }
    if (skip(".") && continuesTime(value)) return isNumber(peek()) && endTime(value, parseMilliseconds(take())) > 0;
    if (fields.offset && fields.offset.minutes === undefined && value < 60) {
      fields.offset.minutes = value;
      return true;
    }
    if (continuesTime(value)) {
      endTime(value);
      return /^[\sz+-]?$/.test(peek());
    }
    skip("-");
    return date.push(value) <= 3;
  }

  function readWord(word: string): boolean {
    const month = MONTHS.split(" ").indexOf(word.slice(0, 3)) + 1;
    if ((word === "am" || word === "pm") && time.length) fields.isAfternoon = word === "pm";
    else if (month) {
      fields.namedMonth = month;
      skip("-");
    } else if (hasNumber && Object.hasOwn(ZONE_HOURS, word)) {
      fields.offset = { sign: 1, hours: ZONE_HOURS[word as keyof typeof ZONE_HOURS], minutes: 0 };
    } else return !hasNumber && !isNumber(peek()); // Such as a weekday, which may only precede the numbers.
    return true;
  }

  function readOffset(sign: number): boolean {
    hasNumber = true;
    const digits = isNumber(peek()) ? take() : "";
    const value = Number(digits);
    if (peek() === ":") fields.offset = { sign, hours: value };
    else if (digits.length <= 2) fields.offset = { sign, hours: value, minutes: 0 };
    else fields.offset = { sign, hours: Math.trunc(value / 100), minutes: value % 100 };
    return peek() === ":" || (digits.length >= 1 && digits.length <= 4);
  }

  function readToken(token: string): boolean {
    if (isNumber(token)) return readNumber(Number(token));
    if (/^[^\s\0-@]/.test(token)) return readWord(token);
    const isUtc = fields.offset?.hours === 0 && fields.offset.minutes === 0;
    if (isSign(token) && (isUtc || time.length)) return readOffset(token === "-" ? -1 : 1);
    return !(hasNumber && (isSign(token) || token === ")"));
  }

  while (index < tokens.length) if (!readToken(take())) return null;
  return fields;
}

function orderDate({ date: [first = Number.NaN, second = 1, third = 1], namedMonth }: Fields, isIso: boolean) {
  if (isIso) return { year: first, month: second, day: third };
  const [year, month, day] = namedMonth
    ? ([isDay(first) ? second : first, namedMonth, isDay(first) ? first : second] as const)
    : isDay(first)
      ? [third, first, second]
      : [first, second, third];
  return { year: year < 0 || year > 99 ? year : year + (year < 50 ? 2000 : 1900), month, day };
}

function computeTimestamp(fields: Fields, isIso: boolean): number {
  const { year, month, day } = orderDate(fields, isIso);
  const { isAfternoon, offset } = fields;
  let [hour = 0, minute = 0, second = 0, millisecond = 0] = fields.time;
  if (isAfternoon !== undefined) hour = hour > 12 ? Number.NaN : (hour % 12) + (isAfternoon ? 12 : 0);
  const isTime =
    hour < 24 ? minute < 60 && second < 60 && millisecond < 1000 : hour === 24 && !(minute + second + millisecond);
  if (!(isTime && month >= 1 && month <= 12 && isDay(day))) return Number.NaN;
  const offsetMinutes = offset ? offset.sign * (offset.hours * 60 + (offset.minutes ?? 0)) : 0;
  // Date.UTC reads the years 0 to 99 as 1900 to 1999, but not their months.
  return Date.UTC(2000, (year - 2000) * 12 + month - 1, day, hour, minute - offsetMinutes, second, millisecond);
}
