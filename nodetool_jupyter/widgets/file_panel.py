"""The editor's view of the workflow's file: conflicts, notices, the offer of a draft, and the actions on them."""

from ..core.errors import FileChangedError
from ..core.values import Json
from ..graph.persistence.recovery import DraftOffer, find_draft_offer, restore_draft
from ..graph.persistence.saver import Saver
from .synced import sendable

ACTIONS = ("save", "reload", "keep_mine", "resolve_conflict", "restore_draft", "discard_draft", "dismiss_notices")
_MAX_VISIBLE_CONFLICTS = 50
_MAX_VALUE_CHARACTERS = 20_000


class FilePanel:
    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._offer: DraftOffer | None = None

    def refresh_offer(self) -> None:
        self._offer = find_draft_offer(self._saver)

    def create_row(self) -> Json:
        """Return the file's fields of the document row. The caller holds the store's lock."""
        saver, offer = self._saver, self._offer
        conflicts = [
            {
                "label": conflict.label,
                "local": sendable(conflict.describe_side(saver.store.graph), _MAX_VALUE_CHARACTERS),
                "remote": sendable(conflict.describe_side(saver.file.base), _MAX_VALUE_CHARACTERS),
            }
            for conflict in saver.conflicts[:_MAX_VISIBLE_CONFLICTS]
            if saver.file
        ]
        return {
            "name": saver.path.name if saver.path else "Untitled workflow",
            "save": saver.state,
            "saveDetail": saver.description,
            "fileProblem": saver.describe_read_error(),
            "conflicts": conflicts,
            "notices": [sendable(notice, 1000) for notice in list(saver.notices.undismissed)],
            "draftOffer": sendable(offer.description, 1000) if offer and offer.draft.is_offered else None,
        }

    def handle(self, action: str, request: Json) -> None:
        saver = self._saver
        match action:
            case "save" if saver.path:
                try:
                    saver.save()
                except FileChangedError:
                    raise FileChangedError(saver.description) from None
            case "save":
                saver.flush()
            case "reload":
                saver.reload()
            case "keep_mine":
                saver.save(overwrite=True)
            case "resolve_conflict":
                saver.resolve_conflicts(request["labels"], keep_local=request["keepLocal"])
            case "restore_draft" if self._offer:
                restore_draft(saver, self._offer.draft)
                self.refresh_offer()
            case "discard_draft" if self._offer:
                self._offer.draft.dismiss()
                self.refresh_offer()
            case "dismiss_notices":
                saver.notices.undismissed.clear()
