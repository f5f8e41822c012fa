"""The nodes for images, audio and video. Each is a few lines over `media/`, imported on first use."""

from ...engine import intake
from ..permissions import reach_of
from ..typed import with_typed_refs
from . import audio, drawing, images, tones, video

TYPES = [kind for family in (images, tones, drawing, audio, video) for kind in family.TYPES]

intake.use_rules(reach_of, with_typed_refs)
