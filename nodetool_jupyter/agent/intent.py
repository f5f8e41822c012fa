"""What kind of request this is, from its words. It errs towards "unknown", which asks for no more than honesty."""

import re
from typing import Literal

Intent = Literal["edit", "question", "unknown"]

_EDITING = """add adjust alter append attach build bypass capitalise capitalize change collect configure connect convert
correct create decrease delete disable disconnect double drop duplicate edit enable expose extend feed filter fix format
hook implement increase insert join limit link lower lowercase make mend modify move pass pipe plug prefix prepend put
raise redirect reduce refactor remove rename reorder repair replace reroute reset reverse rewire rewrite round route set
shorten simplify sort split strip swap switch translate trim truncate turn unwire update uppercase use wire wrap"""
_READING = (
    "explain|describe|show|list|tell|what|what's|why|how|which|where|when|who|is|are|does|did|was|were|do (you|i|we)"
)
_LEAD_IN = re.compile(
    r"^((please|now|then|also|and|ok|okay|just|next|great|thanks|let's|(can|could|would|will) you"
    r"|i('d| would)? (like|want|need)( you)? to)[ ,]+)*"
)
_SUGGESTING = (
    r"how about|what about|what if|why (not|don't)|when(ever)? .*,|is there a way|show .* (in|on|as) (a|an|the) "
)
_NOT_EDITS = r"make (sure|sense)|(make|create|build) (me )?an? (list|summary|overview|table) of|use (graph|the tool)"
_PROMISE = re.compile(
    r"\b(i'll|i will|i am going to|i'm going to|let me|i('ve| have)?( now| just)?) "
    r"(now |first |go ahead and )?(add|insert|creat|connect|remov|delet|chang|updat|set|fix|renam|replac|wir|edit)",
    re.IGNORECASE,
)


def clauses(request: str) -> list[str]:
    """In small letters, with quoted text left out and polite openings taken off."""
    bare = re.sub(r'```.*?```|`[^`]*`|"[^"]*"', '""', request.lower().replace("’", "'"), flags=re.DOTALL)
    return [_LEAD_IN.sub("", clause.strip()) for clause in re.split(r"(?<=[.?!;])\s+|\n", bare) if clause.strip()]


def _intent_of(clause: str) -> Intent:
    if re.match(_SUGGESTING, clause) or re.match(_NOT_EDITS, clause):
        return "unknown"
    if re.match(rf"({_READING})\b", clause):
        # "Explain the error and fix it" asks for both.
        also_edits = not clause.endswith("?") and re.search(rf"\b(and|then) ({'|'.join(_EDITING.split())})\b", clause)
        return "unknown" if also_edits else "question"
    writes_code = re.match(r"write\b.*\b(script|node|code|test)", clause)
    return "edit" if writes_code or re.split(r"\W", clause)[0] in _EDITING.split() else "unknown"


def classify(request: str) -> Intent:
    found = {_intent_of(clause) for clause in clauses(request)}
    if re.search(
        r"\b(don't|do not|without) (chang|edit|modify)\w*( anything| it| the graph)?\W*$", request, re.IGNORECASE
    ):
        return "unknown" if "edit" in found else "question"
    return "edit" if "edit" in found else "question" if found == {"question"} else "unknown"


def promises_an_edit(reply: str) -> bool:
    """Whether a reply says that it will change the graph, or has."""
    return bool(_PROMISE.search(reply.replace("’", "'")))
