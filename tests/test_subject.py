"""Subject segmentation with real weights, which are downloaded on first use."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
import torch
from segment_anything import SamPredictor, sam_model_registry

import mstyle_core as ms
from mstyle_core.io.pictures import read_mask
from mstyle_core.models.dino import load_dino
from mstyle_core.models.sam import convert_to_segmenter
from mstyle_core.models.segmenters import Prompt
from mstyle_core.ops.resizing import get_size, resize_bilinear
from mstyle_core.stages.subject.choice import Candidates
from mstyle_core.stages.subject.exclusion import remove_excluded_objects
from mstyle_core.stages.subject.outline import convert_logits_to_alpha
from mstyle_core.stages.subject.points import parse_points

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("read_once")]

HAIR, HEAD, SUIT, HELMET, FLAG = (225, 42), (225, 110), (150, 330), (400, 440), (40, 100)


def compute_iou(a, b):
    a, b = a > 0.5, b > 0.5
    return ((a & b).sum() / (a | b).sum()).item()


def sample_mask(mask, *points):
    return [bool(mask[0, 0, y, x] > 0.5) for x, y in points]


@pytest.fixture(scope="module")
def sam():
    return ms.load_sam()


@pytest.fixture(scope="module")
def vit_b():
    return ms.load_sam("facebook/sam-vit-base")


def test_model_loading_preserves_global_rng_state():
    state = torch.get_rng_state()
    ms.load_sam()
    load_dino()
    assert torch.equal(torch.get_rng_state(), state)


def test_find_subject_detects_person_without_prompt(photo, sam):
    assert sample_mask(ms.find_subject(photo, sam=sam), HEAD, SUIT, FLAG) == [True, True, False]


def test_prompts_refine_mask_without_reencoding(photo, sam, disc, monkeypatch):
    sam.compute_embedding(photo)
    monkeypatch.setattr(sam, "_encode", None)

    def sample_subject(**prompt):
        return sample_mask(ms.find_subject(photo.clone(), sam=sam, **prompt), SUIT, HELMET, FLAG)

    assert sample_subject(include=[HELMET]) == [False, True, False]
    assert sample_subject(include=[HELMET, FLAG], exclude=[SUIT]) == [False, True, True]
    assert sample_subject(exclude=[HELMET]) == [True, False, False]
    for point in (HEAD, SUIT):
        assert sample_mask(ms.find_subject(photo, sam=sam, include=[point]), HEAD, SUIT, HELMET) == [True, True, False]
    assert sample_mask(ms.find_subject(photo, sam=sam, include=[SUIT], exclude=[HEAD]), HEAD, HAIR, SUIT) == [
        False,
        False,
        True,
    ]
    assert sample_subject(box=(280, 340, 510, 512)) == [False, True, False]
    snapped = ms.find_subject(photo, sam=sam, rough=disc(128, 128, 24, (112, 100)))
    assert compute_iou(snapped, ms.find_subject(photo, sam=sam, include=[HELMET])) > 0.85


def test_find_subject_warns_and_returns_empty_mask_for_texture(sam):
    gravel = torch.from_numpy(skimage.data.gravel()[:300]).expand(1, 3, -1, -1) / 255
    with pytest.warns(ms.MStyleWarning, match="No subject"):
        mask = ms.find_subject(gravel, sam=sam)
    assert torch.equal(mask, torch.zeros(1, 1, 300, 512))


def test_find_subject_detects_two_subjects_and_point_selects_one(shared, sam):
    horses = shared / "images" / "subjects" / "0006.jpg"
    find_subject = partial(ms.find_subject, ms.read_picture(horses).image, sam=sam)
    both, mare, foal = find_subject(), find_subject(exclude=[(312, 140)]), find_subject(include=[(312, 140)])
    assert compute_iou(both, read_mask(horses.with_suffix(".png"))) > 0.85
    assert compute_iou(mare + foal, both) > 0.95
    assert compute_iou(mare, foal) < 0.01 < 0.2 < compute_iou(foal, both) < 0.5


def test_exclude_point_removes_whole_person_and_preserves_neighbour(shared, sam):
    find_subject = partial(ms.find_subject, ms.read_picture(shared / "images" / "subjects" / "0093.jpg").image, sam=sam)
    left, right = [(100, 190)], [(290, 200)]
    for mask in (find_subject(exclude=left), find_subject(include=right, exclude=left)):
        assert not mask[..., :220].any()
        assert sample_mask(mask, (277, 105), (275, 150), *right) == [True] * 3


def test_exclusion_leaves_no_border_or_fragments(disc):
    def create_candidates(*masks):
        return Candidates(torch.cat(masks) * 16 - 8, torch.ones(len(masks)))

    kept, excluded, fragment = (
        disc(256, 256, 40, (128, 70)),
        disc(256, 256, 40, (128, 170)),
        disc(256, 256, 6, (128, 217)),
    )
    pair = create_candidates(kept + disc(256, 256, 42, (128, 170)).maximum(fragment))
    assert torch.equal(
        remove_excluded_objects(pair, create_candidates(excluded), torch.tensor([[0.66, 0.5]])).union(), kept
    )


def test_outline_snaps_to_edge_at_4k(disc):
    expected = disc(2160, 3840, 700)
    image = 0.3 + expected * torch.tensor([0.3, 0.1, -0.1]).view(1, 3, 1, 1) + 0.02 * torch.randn(1, 3, 2160, 3840)
    logits = resize_bilinear(disc(2160, 3840, 700, (1084, 1925)), (256, 256)).round() * 8 - 4
    upsampling_errors = (resize_bilinear(logits, (2160, 3840)) > 0) != expected
    assert ((convert_logits_to_alpha(logits, image) > 0.5) != expected).sum() < upsampling_errors.sum() / 4


@pytest.mark.yardstick
def test_hub_weights_in_original_layout_match_sam_predictor(examples, vit_b, tmp_path):
    torch.save(vit_b.model.state_dict(), tmp_path / "sam_vit_b.pth")
    original = ms.load_sam(tmp_path / "sam_vit_b.pth")
    torch.testing.assert_close(original.state_dict(), vit_b.state_dict())
    image = ms.read_picture(examples / "coffee.jpg").image
    encoded = []
    with vit_b.model.image_encoder.register_forward_hook(
        lambda _, inputs, features: encoded.extend([*inputs, features])
    ):
        embedding = vit_b.compute_embedding(image)

    def replay_encoder(pixels):  # the weights are equal, and the encoder takes half a minute
        assert (pixels - encoded[0]).abs().mean() < 0.01
        return encoded[1]

    original.model.image_encoder.forward = replay_encoder
    predictor = SamPredictor(original.model)
    predictor.set_image((image[0].permute(1, 2, 0) * 255).byte().numpy())
    masks, quality, _ = predictor.predict(np.array([[290, 150]]), np.array([1]))
    assert quality.max() > 0.9  # wrongly renamed weights would predict a lower quality
    prompt = Prompt(torch.tensor([[[290 / 600, 150 / 400]]]), torch.ones(1, 1))
    logits, _ = vit_b.decode(embedding, prompt)
    best_index = quality.argmax()
    assert (
        compute_iou(
            resize_bilinear(logits[best_index, None], get_size(image))[0, 0] > 0, torch.from_numpy(masks[best_index])
        )
        > 0.97
    )


@pytest.mark.parametrize(("size", "depth"), [("vit_l", 24), ("vit_h", 32)])
@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
def test_load_sam_infers_model_size_from_tensors(size, depth, tmp_path):
    with torch.device("meta"):
        shapes = sam_model_registry[size]().state_dict()
    torch.save({key: torch.zeros(()).expand(value.shape) for key, value in shapes.items()}, tmp_path / "sam.pth")
    with torch.device("meta"):
        assert len(ms.load_sam(tmp_path / "sam.pth").model.image_encoder.blocks) == depth


def test_convert_to_segmenter_accepts_bare_or_wrapped_sam(vit_b):
    for model in (vit_b.model, SimpleNamespace(model=vit_b.model), {"sam": vit_b.model}):
        assert convert_to_segmenter(model).model is vit_b.model
    with pytest.raises(ms.MStyleError, match="is a Linear"):
        convert_to_segmenter(torch.nn.Linear(1, 1))


def test_load_sam_rejects_other_model_type(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(ms.MStyleError, match="is not SAM"):
        ms.load_sam(tmp_path / "other.pth")


@pytest.mark.parametrize("text", ["1,2; 3,4.5", "(1, 2), (3, 4.5)", "1 2\n3 4.5", '[{"x":1,"y":2},{"x":3,"y":4.5}]'])
def test_parse_points_accepts_common_notations(text):
    assert parse_points(text) == [(1, 2), (3, 4.5)]


def test_invalid_points_are_rejected(photo):
    with pytest.raises(ms.MStyleError, match="not a list of points"):
        parse_points("1,2,3")
    with pytest.raises(ms.MStyleError, match="outside the 512×512 photo"):
        ms.find_subject(photo, include=[(600, 10)])
