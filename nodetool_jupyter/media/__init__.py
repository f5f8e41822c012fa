"""Assets, and the operations on images, audio and video. Pillow, numpy and PyAV are imported on first use."""

from ..core.refs import AudioRef, DocumentRef, ImageRef, MediaRef, VideoRef
from . import python

MediaRef.library = python

__all__ = ["AudioRef", "DocumentRef", "ImageRef", "VideoRef"]
