"""Keeping a conversation within a model's context. The summary is the host's own record, so it cannot mislead."""

import json
from collections.abc import Sequence

from ..providers.messages import Entry, Turn
from ..providers.profile import Profile
from .task import AgentTask

# Cautious, because JSON takes more tokens than prose, and the tools and the answer need room too.
_CHARACTERS_FOR_A_TOKEN = 2
_LOCAL_TOKENS, _HOSTED_TOKENS = 32_768, 128_000
_MOST_TASKS = 12
_MOST_CALLS = 30


def room_of(profile: Profile) -> int:
    return int(
        _CHARACTERS_FOR_A_TOKEN * (profile.context_length or (_LOCAL_TOKENS if profile.is_local else _HOSTED_TOKENS))
    )


def characters_in(entries: Sequence[Entry]) -> int:
    calls = (call for entry in entries if isinstance(entry, Turn) for call in entry.tool_calls)
    return sum(len(entry.text) for entry in entries) + sum(len(json.dumps(call.arguments)) for call in calls)


def summary(earlier: Sequence[AgentTask], current: AgentTask, room: int) -> str:
    lines = [
        f"User: {task.request[:300]}\nOutcome: {task.status}. {(task.text or task.error or '')[:300]} "
        + "; ".join(task.changes)[:300]
        for task in earlier[-_MOST_TASKS:]
    ]
    if calls := current.activity[-_MOST_CALLS:]:
        lines.append("For the present request you have already made these calls, and the graph below has their edits:")
        lines += [f"{card.tool}{'' if card.ok else ' (failed)'}: {'; '.join(card.lines)[:200]}" for card in calls]
        lines += [f"Still planned: {step}" for step in current.plan.pending]
    return "\n".join(lines)[-room // 4 :]
