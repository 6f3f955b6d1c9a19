"""Tuning values of the transfer stage. A range is a linear ramp from 0 to 1, unless it is named a limit."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TransferTuning:
    smooth_style_area: int = 224**2  # pixels
    remove_grid: bool = True

    # A segment's own colours, adapted to the style. The mood is the weight of the style's mean luma.
    background_mood: float = 0.85
    subject_mood: float = 0.3
    lightening_gain: float = 0.6  # in place of the mood, under a lighter style
    max_black_level: float = 0.1  # an image with less contrast is not stretched further
    min_white_level: float = 0.8
    subject_white_ratio: float = 1.25  # to the upper quartile of the subject's luma
    black_deepening: float = 0.3  # of the style's black, since dark accents are too small to be measured
    dark_style_luma_range: tuple[float, float] = (0.3, 0.48)
    subject_white: float = 0.82  # under a dark style
    subject_contrast: float = 1.1
    contrast_limits: tuple[float, float] = (1.0, 1.5)
    saturation_ratio: float = 1.25  # to that of the style
    saturation_gain_limits: tuple[float, float] = (1.0, 1.6)
    white_cast_gain: float = 0.45

    # Its counterpart's colours.
    network_side: int = 256  # pixels; the network's mapping is measured at this size
    counterpart_luma_weight: float = 0.44  # relative to the confidence
    background_variation: float = 0.6  # the least weight of the network's chroma variation within a segment
    luma_slope_limits: tuple[float, float] = (0.35, 1.4)

    # The projection onto the palette.
    palette_scales: tuple[float, ...] = (0.17, 0.08, 0.07, 0.17, 0.17)  # distance units: luma, 2 chroma, 2 hue
    palette_area_exponent: float = 0.35  # at 0, an accent counts as much as a sky
    vividness_exponent: float = 2.5
    palette_balance_exponent: float = 0.88  # at 1, the result has the style's proportions of colours
    max_palette_ratio: float = 1e4
    palette_luma_weight: float = 0.25
    max_palette_exposure: float = 1.8
    white_balance: float = 0.22  # the fraction of a warm mean chroma that counts as lighting
    vivid_chroma_range: tuple[float, float] = (0.15, 0.26)
    vivid_freedom_discount: float = 0.9
    counterpart_freedom_discount: float = 0.6
    vivid_subject_weight: float = 0.3  # of its own colour, which the palette may lack
    subject_luma_range: tuple[float, float] = (-0.3, 0.7)  # from a free colour to a fixed one

    # The colour map.
    likelihood_sigma: float = 0.07  # of a colour, in a segment
    min_likelihood: float = 0.01
    texture_sigma: float = 0.015  # fraction of the long side; finer detail keeps its contrast under a flat tone curve
    texture_variance: float = 0.006  # more is an edge
    texture_gain_limits: tuple[float, float] = (0.85, 1.3)

    chroma_edge_opacity: float = 0.3  # of the line that replaces a chroma edge under a monochrome style

    # Weights of the content's own colours. The palette may lack them.
    hair_weight: float = 0.9
    hair_gap_range: tuple[float, float] = (0.015, 0.05)  # green minus red, of background between strands
    clothes_weight: float = 0.6
    clothes_chroma_range: tuple[float, float] = (0.03, 0.12)
    typical_face_radius: float = 0.1  # fraction of the long side, without DINOv2

    # Directed light. A shadow is the logarithm of an attenuation, under the style with the most fall-off.
    side_shadow: float = 0.55
    shadow_offset: float = 0.22  # from the centre of the face, in face widths
    shadow_softness: float = 0.11
    light_gain: float = 0.06  # on the lit side
    body_shadow: float = 0.2

    # Relighting of skin.
    warmth_limits: tuple[float, float] = (0.03, 0.12)  # gain of red against blue
    max_dimming: float = 0.16  # of pale skin, under a style that has nothing as bright
    dark_style_contrast: float = 0.42  # exponents of the shading
    vivid_style_contrast: float = 0.35  # also raises the saturation
    saturation_gain: float = 0.2
    paper_level: float = 1.17  # in a drawing, skin this much lighter than its mean is blank paper
    drawing_shading_exponent: float = 0.9
    drawing_line_exponent: float = 0.8
