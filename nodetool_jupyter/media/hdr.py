"""Tone mapping of HDR video frames to sRGB. Without it, a phone's recording looks gray and washed out."""

from functools import cache

import numpy as np
from PIL import Image, ImageFilter

# FFmpeg's numbers for the two transfer functions of ITU-R BT.2100.
_PQ, _HLG = 16, 18

_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_KNEE = 0.6  # Relative to reference white. Brighter light is compressed into the range that remains.
_TABLE_SIZE = 52  # Every fifth 8-bit level.
_BT2020_LUMINANCE = (0.2627, 0.6780, 0.0593)
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def tone_map(image: Image.Image, transfer_function: int) -> Image.Image:
    """An SDR frame is returned as it is."""
    return image.filter(_build_lookup_table(transfer_function)) if transfer_function in (_PQ, _HLG) else image


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / 78.84375)
    return np.asarray(10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610))


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.asarray(_HLG_PEAK_NITS * scene * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2)


@cache
def _build_lookup_table(transfer_function: int) -> ImageFilter.Color3DLUT:
    levels = np.linspace(0, 1, _TABLE_SIZE)
    signal = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1)  # Red varies fastest.
    nits = _decode_pq(signal) if transfer_function == _PQ else _decode_hlg(signal)
    linear = np.maximum(nits @ _BT2020_TO_BT709.T / _REFERENCE_WHITE_NITS, 0)
    # All three channels are scaled alike, which keeps the hue.
    peak = np.maximum(linear.max(axis=-1, keepdims=True), _KNEE)
    linear *= (_KNEE + (1 - _KNEE) * (peak - _KNEE) / (peak - _KNEE + 1 - _KNEE)) / peak
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIZE, encoded.astype(np.float32))
