"""Tuning values of the oil medium. Lengths are in canvas units, and a range is a linear ramp from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class OilTuning:
    # Feature matching.
    max_matching_side: int = 512  # pixels
    coarse_step_limits: tuple[float, float] = (-10, 38)  # below scale 0.5, at an abstraction of 0 and of 1
    middle_step_count: int = 26
    fine_step_count: int = 6
    background_structure_gain: float = 1.3  # keeps the style's own objects out
    # These replace the values of BrushworkTuning.
    pyramid_gains: tuple[float, ...] = (0.15, 0.5, 1, 1.3, 1.3)  # strokes would average away finer changes
    portrait_gram_discount: float = 0.2
    drift_sigma: float = 17.0
    max_colour_drift: float = 0.008

    # The brush, from the style's marks.
    brush_map_sigma: float = 12.0  # the brush changes no faster
    typical_mark_width: float = 9.0
    mark_width_gain: float = 1.22
    mark_width_exponent: float = 1.3
    mark_width_limits: tuple[float, float] = (6.0, 22.0)
    elongation_coherence_range: tuple[float, float] = (0.18, 0.46)  # from dabs to long strokes
    aspect_limits: tuple[float, float] = (1.8, 7.0)
    long_stroke_width_gain: float = 0.35
    blending_aspect: float = 4.5  # the least aspects: of blended paint,
    form_aspect: float = 4.0  # of strokes that follow a form,
    skin_aspect: float = 6.0  # and of impasto on skin
    curve_coherence_range: tuple[float, float] = (0.33, 0.48)
    min_curviness: float = 0.15
    impasto_contrast_range: tuple[float, float] = (0.014, 0.075)  # from smooth blending to impasto
    relative_width_limits: tuple[float, float] = (1.9, 0.9)  # each pair of limits is for blended paint and impasto
    colour_step_limits: tuple[float, float] = (0.5, 1.1)
    softness_limits: tuple[float, float] = (0.85, 0.14)
    dryness_limits: tuple[float, float] = (0.85, 0.3)  # for dabs and blended paint, and for long impasto strokes
    thickness_limits: tuple[float, float] = (0.12, 1.0)
    threshold_limits: tuple[float, float] = (0.022, 0.055)  # the RGB error that may remain in the background
    colour_jitter: float = 0.3  # in deviations of the style's colour offsets
    streak_gain: float = 0.2
    skin_jitter_limits: tuple[float, float] = (0.012, 0.06)  # RGB deviation between strokes
    mottle_limits: tuple[float, float] = (0.085, 0.0)  # relative deviation of the background's luminance
    mottle_size: float = 45.0
    min_colour_deviation: float = 0.035
    skin_thickness: float = 0.6

    # The target image.
    mark_sigma: float = 7.0  # finer detail of the matched image counts as marks
    mark_gain: float = 1.25
    edge_mark_discount: float = 0.92
    skin_mark_discount: float = 0.2
    body_mark_discount: float = 0.4
    hair_mark_discount: float = 0.6
    hair_detail_gain: float = 0.2  # keeps curls apart
    hair_chroma_discount: float = 0.8
    hair_form_discount: float = 0.45
    body_form_discount: float = 0.2
    edge_form_discount: float = 0.6
    accent_discount: float = 0.75  # of the changes to a small object
    feature_detail_gain: float = 0.25  # keeps the eyes of a small face dark
    small_face_range: tuple[float, float] = (80, 220)  # of the face width
    feature_form_discount: float = 0.3
    head_mark_discount: float = 0.5
    max_form_change: float = 0.15  # of the low frequencies; larger changes show the style's own objects
    skin_smoothing: float = 0.014  # Gaussian sigma, as a fraction of the face width
    blemish_contrast: float = 0.045  # weaker detail is removed from skin

    # The narrowest brush that a region may get.
    background_brush_fraction: float = 0.6  # of the mark width
    body_brush: float = 4.4  # where the content has detail
    body_detail_range: tuple[float, float] = (0.008, 0.03)
    edge_brush: float = 3.0
    head_brush: float = 2.4
    detail_brush: float = 2.0
    skin_brush_fraction: float = 1 / 38  # of the face width
    feature_brush_fraction: float = 1 / 115
    beard_brush_fraction: float = 1 / 100
    beard_luma_range: tuple[float, float] = (0.65, 0.9)  # relative to the face
    beard_texture_range: tuple[float, float] = (0.008, 0.014)
    min_brush: float = 0.7
    face_mark_limits: tuple[float, float] = (1 / 12, 1 / 19)  # the width of the strokes that cover a face

    # Layers.
    max_brush: float = 56.0
    layer_ratio: float = 1.7
    pass_count: int = 3
    important_threshold: float = 0.045
    feature_threshold_discount: float = 0.3
    black_threshold_fraction: float = 0.45  # the eye sees smaller differences in shadows
    coverage_bonus: float = 0.07  # an RGB error that bare canvas adds in the layer of a region's marks
    angle_jitter: float = 0.13  # radians

    # Optimisation of the strokes' colours.
    colour_step_ratio: int = 2  # steps for each of the last level of feature matching
    colour_epsilon: float = 2e-5  # Adam's
    colour_learning_rate: float = 0.046
    edge_colour_discount: float = 0.45  # of the step size
    feature_colour_discount: float = 0.68
    body_colour_discount: float = 0.25
    hair_colour_discount: float = 0.25
    colour_width_gain: float = 3.0  # a stroke whose half width is the mark width over this has the full step size
    colour_gram_gain: float = 1.9  # of the loss weights of feature matching
    colour_structure_gain: float = 0.4  # the fixed geometry already keeps the structure

    # The style's own detail inside each stroke. An energy is the RMS of detail, relative to the style's median.
    surface_sigma: float = 5.5  # finer detail counts as surface
    surface_gain: float = 0.95
    long_stroke_surface_discount: float = 0.3  # a loaded brush leaves a smooth trail
    surface_limit: float = 3.5  # the largest energy that is kept
    surface_energy_costs: tuple[float, float] = (0.015, 0.09)  # RGB distance per unit of energy; elsewhere, on skin
    edge_surface_discount: float = 0.75
    feature_surface_discount: float = 0.65
    max_skin_surface: float = 0.023  # RMS
    skin_surface_stretch: float = 3.0  # along the stroke, which turns spots into streaks
    max_surface_length: float = 50.0  # a longer stroke stretches its patch, and so shows no whole object

    relief: float = 0.052  # luminance change per unit of slope
