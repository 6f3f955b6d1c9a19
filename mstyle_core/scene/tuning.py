"""Tuning values of the scene analysis. A pair of numbers is a linear ramp from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SceneTuning:
    portrait_area_range: tuple[float, float] = (0.04, 0.12)  # area fraction of skin and hair
    face_probability_range: tuple[float, float] = (0.2, 0.7)
    feature_probability_range: tuple[float, float] = (0.1, 0.6)

    # Small forms are lost first, so their weight rises as their area fraction falls below these.
    small_subject_area: float = 0.15
    small_head_area: float = 0.015
    small_subject_exponent: float = 0.7
    max_subject_weight: float = 2.0

    person_subject_weight: float = 0.25  # hair and clothes tolerate larger changes than fur
    large_pet_area_range: tuple[float, float] = (0.03, 0.3)  # area fraction of animal faces
    max_large_pet_discount: float = 0.7

    # Without DINOv2, any textured region may be a face.
    texture_contrast_range: tuple[float, float] = (0.004, 0.015)
    texture_subject_weight: float = 0.7
    texture_feature_weight: float = 0.1

    subject_importance: float = 0.4
    head_importance: float = 0.9
