"""SAM and SAM 2 behind one interface: embed once, prompt many times."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..ops.filters import normalise_channels
from ..ops.resizing import Size, get_size, resize_bilinear, scale_size

SAM_SIDE = 1024
LOGIT_SIZE = (256, 256)


class Prompt(NamedTuple):
    """P prompts. Coordinates are x then y, from 0 to 1 across the image."""

    points: Tensor | None = None  # P×N×2
    labels: Tensor | None = None  # P×N: 1 includes, 0 excludes
    boxes: Tensor | None = None  # P×4: left, top, right, bottom
    guess: Tensor | None = None  # 1×1×256×256 logits from an earlier round


class Embedding(NamedTuple):
    pixels: Tensor  # the resized input image
    features: Any


class Segmenter(nn.Module, ABC):
    activation_bytes: int  # the encoder's peak memory, excluding its weights

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._cached_embedding: Embedding | None = None

    @property
    def _reference_parameter(self) -> Tensor:
        return next(self.parameters())

    def compute_embedding(self, image: Tensor, on_step: Callable[[], None] = lambda: None) -> Embedding:
        """Return the embedding of `image`. The last is cached on the CPU, so a new prompt costs only a decode."""
        pixels = resize_bilinear(image, self._get_input_size(get_size(image))).cpu()
        if self._cached_embedding is None or not torch.equal(self._cached_embedding.pixels, pixels):
            with ExitStack() as hooks:  # the encoder takes seconds on a CPU, so it must be cancellable
                for layer in (module for module in self.modules() if isinstance(module, nn.LayerNorm)):
                    hooks.enter_context(layer.register_forward_pre_hook(lambda *_: on_step()))
                features = self._encode(normalise_channels(pixels).to(self._reference_parameter))
            self._cached_embedding = Embedding(pixels.clone(), [level.cpu() for level in features])
        return Embedding(pixels, [level.to(self._reference_parameter) for level in self._cached_embedding.features])

    def decode(self, embedding: Embedding, prompt: Prompt) -> tuple[Tensor, Tensor]:
        """Return N×1×256×256 logits that span the whole image, and SAM's N predicted IoUs."""
        points, labels, boxes, prior_logits = (
            None if x is None else x.to(self._reference_parameter.device) for x in prompt
        )
        extent = self._reference_parameter.new_tensor(get_size(embedding.pixels)[::-1])
        points = None if points is None else points * extent
        boxes = None if boxes is None else boxes * extent.repeat(2)
        masks, predicted_iou = self._decode_masks(embedding, Prompt(points, labels, boxes, prior_logits))
        return masks.reshape(-1, 1, *LOGIT_SIZE).float().cpu(), predicted_iou.flatten().float().cpu()

    @abstractmethod
    def _get_input_size(self, size: Size) -> Size: ...

    @abstractmethod
    def _encode(self, pixels: Tensor) -> list[Tensor]: ...

    @abstractmethod
    def _decode_masks(self, embedding: Embedding, prompt: Prompt) -> tuple[Tensor, Tensor]: ...


class Sam(Segmenter):
    """Wraps a segment_anything model, which pads the image to a square."""

    activation_bytes = 3 << 30

    def _get_input_size(self, size: Size) -> Size:
        return scale_size(size, SAM_SIDE / max(size))

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        return [self.model.image_encoder(F.pad(pixels, (0, SAM_SIDE - pixels.shape[3], 0, SAM_SIDE - pixels.shape[2])))]

    def _decode_masks(self, embedding: Embedding, prompt: Prompt) -> tuple[Tensor, Tensor]:
        height, width = scale_size(get_size(embedding.pixels), LOGIT_SIZE[0] / SAM_SIDE)
        prior_logits = prompt.guess
        if prior_logits is not None:
            padding = 0, LOGIT_SIZE[1] - width, 0, LOGIT_SIZE[0] - height
            prior_logits = F.pad(resize_bilinear(prior_logits, (height, width)), padding, value=-10)
        points = None if prompt.points is None else (prompt.points, prompt.labels)
        sparse, dense = self.model.prompt_encoder(points=points, boxes=prompt.boxes, masks=prior_logits)
        masks, predicted_iou = self.model.mask_decoder(
            image_embeddings=embedding.features[0],
            image_pe=self.model.prompt_encoder.get_dense_pe(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=True,
        )
        return resize_bilinear(masks[..., :height, :width], LOGIT_SIZE), predicted_iou


class Sam2(Segmenter):
    """Wraps transformers' Sam2Model, which stretches the image to a square."""

    activation_bytes = 1 << 30

    def _get_input_size(self, size: Size) -> Size:
        return SAM_SIDE, SAM_SIDE

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        with _BicubicOnCPU() if pixels.is_mps else nullcontext():
            return list(self.model.get_image_embeddings(pixels))

    def _decode_masks(self, embedding: Embedding, prompt: Prompt) -> tuple[Tensor, Tensor]:
        points, labels, boxes = (None if x is None else x[None] for x in prompt[:3])
        output = self.model(
            image_embeddings=embedding.features,
            input_points=points,
            input_labels=labels,
            input_boxes=boxes,
            input_masks=prompt.guess,
            multimask_output=True,
        )
        return output.pred_masks, output.iou_scores


class _BicubicOnCPU(TorchFunctionMode):
    """SAM 2 resizes its position embeddings bicubically, which MPS lacks under torch 2.5."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.interpolate and kwargs["mode"] == "bicubic":
            return function(args[0].cpu(), *args[1:], **kwargs).to(args[0].device)
        return function(*args, **(kwargs or {}))
