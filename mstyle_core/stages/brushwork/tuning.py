"""Tuning values of the Brushwork stage. Scale 1 is a long side of 416 pixels; a range is a linear ramp from 0 to 1."""

from dataclasses import dataclass, field

from .oil.tuning import OilTuning


@dataclass(frozen=True, kw_only=True)
class LossWeights:
    """One weight for each term in losses.py. A term with a weight of 0 is not computed."""

    colour: float = 4.0
    structure: float = 1.0
    feature: float = 0.2
    gram: float = 0.175


@dataclass(frozen=True, kw_only=True)
class BankTuning:
    """The style's features. It is a part of their cache key."""

    cell_count: int = 6000
    fine_cell_count: int = 3000  # above scale 1, a cell is a part of one stroke, and those vary less
    key_dimension: int = 112  # principal components that the nearest-neighbour search compares
    max_scale: float = 2.5  # bounds time and memory
    gram_whitening_exponent: float = 0.25
    chroma_rate_range: tuple[float, float] = (0.03, 0.33)  # step size of chroma, relative to luminance
    full_rate_contrast: float = 0.12  # a style whose strokes have a lower standard deviation gets smaller steps
    stroke_sigma: float = 6.0  # pixels; finer detail counts as stroke in the colour statistics


@dataclass(frozen=True, kw_only=True)
class BrushworkTuning:
    loss_weights: LossWeights = field(default_factory=LossWeights)
    bank: BankTuning = field(default_factory=BankTuning)
    oil: OilTuning = field(default_factory=OilTuning)

    # Optimiser. "Fine" values apply above scale 1, where the forms are settled.
    learning_rate: float = 0.04
    fine_learning_rate: float = 0.018
    learning_rate_decay: float = 0.9  # fraction lost over one level
    pyramid_gains: tuple[float, ...] = (0.4, 0.85, 1, 1, 1)  # learning rate factors, finest first
    adam_betas: tuple[float, float] = (0.8, 0.99)
    adam_epsilon: float = 0.5  # divided by the pixel count
    network_depth: int = 5
    fine_network_depth: int = 3
    search_interval: int = 8  # steps between nearest-neighbour searches

    # Step size reductions, as fractions.
    face_damping: float = 0.25
    head_damping: float = 0.6
    background_damping: float = 0.5  # at an abstraction of 0
    outline_damping: float = 0.8
    detail_damping: float = 0.75  # below scale 1

    # Colour loss.
    colour_scale: float = 1 / 16  # lower frequencies are the coarse transfer's result
    chroma_weight: float = 2.5  # relative to luminance
    typical_variance: float = 0.012  # a content image with less is constrained more
    max_low_contrast_gain: float = 5.0
    background_colour_weight: float = 0.6
    body_colour_weight: float = 1.4
    figure_colour_weight: float = 6.0
    one_look_colour_gain: float = 8.0
    drift_sigma: float = 24.0  # pixels at scale 1
    max_colour_drift: float = 0.02  # at lower frequencies, after each level

    # Structure loss, in a coarse, a middle and a fine octave.
    structure_scales: tuple[float, float, float] = (0.31, 0.62, 1.25)
    structure_sigma: float = 1.4  # pixels
    variance_epsilon: float = 1e-4
    flat_structure_weight: float = 0.3  # relative to a region with edges
    background_structure_weight: float = 0.198
    portrait_background_discount: float = 0.4
    subject_structure_weight: float = 0.34
    feature_structure_weight: float = 0.45  # eyes and mouths
    head_structure_fraction: float = 0.35  # of that
    outline_structure_gain: float = 3.0
    detail_structure_weights: tuple[float, float, float] = (0.6, 0.3, 0.06)
    outline_sigma: float = 3.5  # pixels, at any level

    # Feature loss. Fidelity is the weight of the content's own features in the target.
    squared_distance_weight: float = 0.2  # relative to the cosine distance
    feature_norm_epsilon: float = 0.07  # fraction of the typical norm; keeps flat regions free of noise
    skin_fidelity: float = 0.65
    detail_fidelity: float = 0.75
    background_fidelity: float = 0.85  # at an abstraction of 0
    coarse_layer_fidelities: tuple[float, ...] = (0.6, 0.7, 0.9, 1, 1)  # below scale 1
    fine_layer_fidelities: tuple[float, ...] = (0, 0, 0.25, 0.6, 0.9)

    # Gram loss.
    skin_gram_discount: float = 0.9
    portrait_gram_discount: float = 0.55  # keeps the background of a close portrait quiet

    # Nearest-neighbour search. Bonuses and penalties are in units of cosine similarity.
    segment_bonus: float = 0.015
    cell_noise: float = 0.01
    seed_bonus: float = 0.05
    eye_penalty: float = 1.0
    head_penalty: float = 0.3  # outside skin
    clothes_penalty: float = 0.2  # in the background

    # Content detail that is restored at each level, up to these long sides in pixels.
    head_detail_side: int = 800
    mask_detail_side: int = 450
    edge_detail_weight: float = 0.9  # long edges and small objects count as this much of a detail mask

    # Stamps, which texture the levels that are too large for feature matching.
    stamp_opacity: float = 0.7
    stamp_sigma: float = 1.5  # pixels; the stamps hold finer detail
    skin_stamp_discount: float = 0.6
