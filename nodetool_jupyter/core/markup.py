"""Text and tables as HTML. Whatever goes in as text is escaped."""

import html
from collections.abc import Iterable, Sequence


def text(content: object) -> str:
    # A dollar sign would start MathJax, and a lone surrogate cannot be sent.
    escaped = html.escape(str(content)).replace("$", "<span>$</span>")
    return escaped.encode(errors="backslashreplace").decode()


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already. No rows give nothing."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:left;vertical-align:top">{c}</{tag}>' for c in cells) + "</tr>"
        )

    body = "".join(line("td", row) for row in rows)
    head = line("th", map(text, columns))
    return body and f'<table style="margin:4px 0"><thead>{head}</thead><tbody>{body}</tbody></table>'
