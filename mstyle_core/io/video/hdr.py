"""Tone mapping of HLG and HDR10 (ITU-R BT.2100), and wide gamuts."""

from typing import NamedTuple

import torch
from torch import Tensor

PQ, HLG = 16, 18  # ITU-T H.273 code points
# From linear BT.2020 (9) and Display P3 (12) to linear BT.709.
GAMUT_MATRICES = {
    9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    12: ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0983)),
}
GAMMA = 2.4
REFERENCE_WHITE_NITS = 203  # diffuse white (ITU-R BT.2408)
KNEE = 0.6  # fraction of reference white above which values are compressed into KNEE..1


class Colours(NamedTuple):
    """A track's transfer function and primaries, as ITU-T H.273 code points."""

    transfer: int
    primaries: int

    @property
    def needs_tone_mapping(self) -> bool:
        return self.transfer in (PQ, HLG) or self.primaries in GAMUT_MATRICES


def apply_tone_mapping(signal: Tensor, colours: Colours) -> Tensor:
    """Return the 1×3×H×W `signal` as an SDR image with BT.709 primaries, in 0..1."""
    decode_signal = {PQ: _decode_pq, HLG: _decode_hlg}.get(colours.transfer)
    linear = decode_signal(signal) if decode_signal else signal**GAMMA
    if gamut_matrix := GAMUT_MATRICES.get(colours.primaries):
        linear = torch.einsum("ij,bjhw->bihw", torch.tensor(gamut_matrix), linear).clamp_(min=0)
    if decode_signal:  # one gain for all channels, so that highlights keep their hue
        peak = linear.amax(1, keepdim=True).clamp_(min=KNEE)
        linear *= (1 - (1 - KNEE) ** 2 / (peak + 1 - 2 * KNEE)) / peak
    return linear.clamp_(max=1).pow_(1 / GAMMA)


def _decode_pq(signal: Tensor) -> Tensor:
    """Return linear light relative to reference white."""
    power = signal ** (32 / 2523)
    return ((power - 107 / 128).clamp_(min=0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305) * (
        10_000 / REFERENCE_WHITE_NITS
    )


def _decode_hlg(signal: Tensor) -> Tensor:
    """Return linear light relative to reference white, on a display of 1000 nits.

    The system gamma is applied per channel, which gives the saturation of an SDR camera.
    """
    scene = torch.where(signal <= 0.5, signal**2 / 3, (((signal - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12)
    return scene**1.2 * (1000 / REFERENCE_WHITE_NITS)
