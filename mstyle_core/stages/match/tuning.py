"""Tuning values of the Match stage. A range is a linear ramp from 0 to 1."""

from dataclasses import dataclass, field

from ...scene.tuning import SceneTuning


@dataclass(frozen=True, kw_only=True)
class MatchTuning:
    scene: SceneTuning = field(default_factory=SceneTuning)
    style_patch_count: int = 400

    # Segmentation.
    segment_count: int = 16
    segment_map_side: int = 160  # pixels
    segment_colour_weight: float = 1.5  # relative to the embedding
    segment_temperature: float = 0.06
    kmeans_iterations: int = 10
    mixing_temperature: float = 0.3  # a segment's statistics include those of similar segments

    # Subject.
    saliency_range: tuple[float, float] = (0.25, 0.6)
    border_distance_range: tuple[float, float] = (0.08, 0.2)  # a uniform patch that is nearer is background
    typical_contrast: float = 0.2  # standard deviation of a photo's colours
    background_area_range: tuple[float, float] = (0.2, 0.6)  # without DINOv2, the rest is then the subject
    probe_probability_range: tuple[float, float] = (0.1, 0.4)

    # Optimal transport.
    colour_cost_weight: float = 0.12  # relative to the embeddings' cosine
    chroma_cost_weight: float = 1.5  # relative to luminance
    subject_luminance_weight: float = 10.0
    embedding_centring: float = 0.5  # this fraction of the mean only tells a photo from a painting
    contrast_epsilon: float = 0.07
    transport_temperature: float = 0.04
    balance_exponent: float = 0.35  # at 0, all segments may take one patch; at 1, all of the style is used
    sinkhorn_iterations: int = 20
    chroma_bandwidth: float = 0.15
    min_chroma_affinity: float = 0.02

    # Confidence in a counterpart.
    confident_cosine_range: tuple[float, float] = (0.24, 0.46)  # of the centred embeddings
    confidence_limits: tuple[float, float] = (0.12, 0.8)
    colour_match_confidence: float = 0.9  # without DINOv2, a counterpart was chosen for its colour
    segment_subject_range: tuple[float, float] = (0.15, 0.85)  # the fraction of a segment that is subject
    large_subject_area_range: tuple[float, float] = (0.77, 0.88)
    subject_confidence_discount: float = 0.6
    backdrop_chroma_range: tuple[float, float] = (0.07, 0.17)  # a more neutral one has no colour of its own
    portrait_face_area_range: tuple[float, float] = (0.01, 0.05)  # behind a portrait, any background is a backdrop
    portrait_confidence: float = 0.8

    # Faces. A similarity is the cosine to the nearest prototype of a painted face.
    people_mask_side: int = 512  # pixels
    max_face_count: int = 32
    min_face_probability: float = 0.4
    animal_similarity: float = 0.45
    human_similarity: float = 0.65
    confident_similarity: float = 0.78
    small_face_patch_count: int = 40  # a smaller or less confident face is encoded again from a crop
    crop_patch_count: int = 256
    crop_scale: float = 2.6  # relative to the face
