"""Every mask input accepts a mask of any size."""

import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import mstyle_core as ms
from mstyle_core.ops.resizing import resize_bicubic, resize_mask

mask_sizes = st.tuples(st.integers(1, 1500), st.integers(1, 1500))

pytestmark = pytest.mark.filterwarnings("ignore::mstyle_core.errors.MStyleWarning")

# Each takes a content image, a style and a mask.
COLOUR_OPERATIONS = {
    "leave subject": lambda x, style, mask: ms.paint(x, style, brushwork=0, subject=mask, leave="subject"),
    "leave background": lambda x, style, mask: ms.paint(x, style, brushwork=0, subject=mask, leave="background"),
    "background": lambda x, style, mask: ms.paint(x, style, brushwork=0, subject=mask, background=style),
    "alpha": lambda x, style, mask: ms.paint(x, style, brushwork=0, alpha=mask),
    "within": lambda x, style, mask: ms.transfer(x, style, within=mask, style_area=4096),
    "style mask": lambda x, style, mask: ms.transfer(x, ms.Style.of(x, mask=mask, alpha=mask)),
    "style ignore": lambda x, style, mask: ms.transfer(x, ms.Style.of(x, ignore=1 - mask)),
    "band": lambda x, style, mask: ms.redraw(x, mask, protect=1 - mask, painter=lambda crops, *_: 1 - crops),
    "similarity map": lambda x, style, mask: ms.similarity_map(x, 1 - x, alpha=mask),
}


def create_half_mask(size):
    mask = torch.ones(1, 1, *size)
    mask[..., : size[1] // 2] = 0
    return mask


@pytest.fixture(scope="module")
def content(photo):
    return resize_bicubic(photo, (43, 64)).clamp(0, 1)


@pytest.fixture(scope="module")
def style(painting):
    return ms.Style.of(resize_bicubic(painting, (96, 128)).clamp(0, 1))


@given(mask_sizes, mask_sizes)
@example((2000, 3000), (683, 1024))
def test_resize_mask_stays_in_range_and_keeps_full_coverage_exact(source_size, target_size):
    resized = resize_mask(create_half_mask(source_size), target_size)
    assert 0 <= resized.min() <= resized.max() <= 1
    assert resize_mask(torch.ones(1, 1, *source_size), target_size).eq(1).all()


@pytest.mark.parametrize("name", COLOUR_OPERATIONS)
@settings(max_examples=3)
@given(size=mask_sizes)
@example(size=(2000, 3000))
def test_colour_stages_accept_any_mask_size(content, style, name, size):
    result = COLOUR_OPERATIONS[name](content, style, create_half_mask(size))
    assert result.shape == content.shape
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.usefixtures("few_levels")
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sizes=st.fixed_dictionaries(dict.fromkeys(("subject", "protect", "keep", "detail", "within"), mask_sizes)))
def test_brushwork_accepts_any_mask_size(content, style, sizes):
    result = ms.brushwork(content, style, **{name: create_half_mask(size) for name, size in sizes.items()})
    assert 0 <= result.min() <= result.max() <= 1


def test_hidden_part_is_not_a_uniform_background_around_a_subject(content, style, disc):
    hole = disc(*content.shape[2:], 0.4 * min(content.shape[2:]))
    noise = torch.rand_like(content).lerp(torch.tensor(0.5), hole)
    assert ms.match(noise, style, within=1 - hole)[0].correspondence.subject.max() < 0.1


def test_leave_subject_preserves_the_subject_under_a_reduced_mask(photo, style):
    content = resize_bicubic(photo, (683, 1024)).clamp(0, 1)
    result = ms.paint(content, style, brushwork=0, subject=create_half_mask((2000, 3000)), leave="subject")
    assert torch.equal(result[..., 520:], content[..., 520:])
