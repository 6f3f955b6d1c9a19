"""A style's features at one scale: the cells that the search chooses from, and the Gram matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.filters import gaussian_blur
from ...ops.resizing import get_size
from ...ops.torch_state import create_generator
from ...style import Style, WeightedImage
from ...style.margins import compute_sampling_weights, find_inner_box
from .feature_network import FeatureNetwork, compute_grid_size
from .levels import quantise_style_scale, resize_style_image
from .patches import sample_points
from .tuning import BankTuning


class BankSpec(NamedTuple):
    """All that a bank depends on besides its style, so it serves as the cache key."""

    network: FeatureNetwork
    scale: float
    depth: int
    is_mirrored: bool
    device: torch.device
    tuning: BankTuning


class _ImageSample(NamedTuple):
    """One style image's contribution. Its matrices are multiplied by its blend weight."""

    cells: list[Tensor]  # N×C for each descriptor layer
    positions: Tensor
    matrices: list[Tensor]  # the Gram matrices, then the 3×3 covariance of the stroke colours


class FeatureBank(NamedTuple):
    columns: list[Tensor]  # N×C for each descriptor layer
    means: list[Tensor]  # C for each layer
    variances: list[Tensor]  # a scalar for each layer: the sum over its channels
    key_axes: Tensor  # the principal axes of the cells' normalised hypercolumns
    keys: Tensor  # N×key_dimension: the projections on those axes
    colour_axes: Tensor  # 3×3: the principal axes of the stroke colours as rows, scaled by their step sizes
    grams: list[Tensor]
    gram_projections: list[Tensor]  # partial whitening, so that weak directions of a Gram matrix count too
    positions: list[Tensor]  # N×2 for each style image: the cells' x and y as fractions of its sides

    @classmethod
    def from_style(cls, style: Style, spec: BankSpec, on_step: Callable[[], None]) -> "FeatureBank":
        """Return the bank on the CPU, where caching it takes no GPU memory. The network runs on `spec.device`."""
        generator, samples = create_generator(0), []
        for style_image in style.sampled:
            on_step()
            samples.append(_sample_image(style_image, spec, generator))
        cells, positions, matrices = zip(*samples, strict=True)
        columns = [torch.cat(layer).cpu() for layer in zip(*cells, strict=True)]
        *grams, colour_covariance = [torch.stack(layer).sum(0).cpu() for layer in zip(*matrices, strict=True)]
        means = [layer.mean(0) for layer in columns]
        directions = _normalise_hypercolumns(columns, means)
        subset = directions[::3].float()
        key_axes = _compute_principal_axes(subset.T @ subset)[1][:, : spec.tuning.key_dimension].to(columns[0])
        return cls(
            columns=columns,
            means=means,
            variances=[layer.float().var(0, correction=0).sum() + 1e-3 for layer in columns],
            key_axes=key_axes,
            keys=directions @ key_axes,
            colour_axes=_compute_colour_axes(colour_covariance, spec.tuning),
            grams=grams,
            gram_projections=[_compute_gram_projection(gram, spec.tuning) for gram in grams],
            positions=list(positions),
        )

    def to(self, device: torch.device) -> "FeatureBank":
        """Return the bank on `device`. `positions` stay on the CPU, with the match."""
        moved: list[Any] = [
            [x.to(device) for x in item] if isinstance(item, list) else item.to(device) for item in self
        ]
        return FeatureBank(*moved)._replace(positions=self.positions)

    def compute_queries(self, hypercolumns: list[Tensor]) -> Tensor:
        """Return M×key_dimension vectors whose dot products with `keys` are mean cosine similarities."""
        return _normalise_hypercolumns(hypercolumns, self.means) @ self.key_axes

    def sample_maps(self, maps: list[Tensor]) -> Tensor:
        """Return the N×C values at the cells, from one 1×C×h×w map for each style image."""
        pairs = zip(maps, self.positions, strict=True)
        return torch.cat([sample_points(x, positions * torch.tensor(get_size(x)[::-1])) for x, positions in pairs])


def get_feature_bank(style: Style, spec: BankSpec, on_step: Callable[[], None]) -> FeatureBank:
    """Return the cached bank nearest to `spec.scale`, on `spec.device`."""
    spec = spec._replace(scale=min(quantise_style_scale(style, spec.scale), spec.tuning.max_scale))
    return style.get_or_compute(tuple[Any, ...](spec), lambda: FeatureBank.from_style(style, spec, on_step)).to(
        spec.device
    )


def _sample_image(style_image: WeightedImage, spec: BankSpec, generator: torch.Generator) -> _ImageSample:
    style_image = resize_style_image(style_image, spec.scale)
    style_image = style_image.mirror_image() if spec.is_mirrored else style_image
    frame = find_inner_box(style_image)
    image = frame.crop_image(style_image.image).to(spec.device)
    features, grid_size = spec.network(image, spec.depth), compute_grid_size(image)

    probabilities = compute_sampling_weights(style_image, grid_size).flatten()
    total_count = spec.tuning.cell_count if spec.scale <= 1 else spec.tuning.fine_cell_count
    cell_count = min(round(total_count * style_image.weight) + 1, int(probabilities.count_nonzero()))
    indices = torch.multinomial(probabilities, cell_count, generator=generator)
    in_frame = (torch.stack([indices % grid_size[1], indices // grid_size[1]], 1) + 0.5) / torch.tensor(grid_size[::-1])
    positions = torch.tensor(frame[:2]) + (in_frame - 0.5) * torch.tensor(frame[2:])
    if spec.is_mirrored:
        positions[:, 0] = 1 - positions[:, 0]

    mask = None if style_image.mask is None else style_image.mask.to(spec.device)
    colour_covariance = (image - gaussian_blur(image, spec.tuning.stroke_sigma))[0].flatten(1).cov()
    matrices = [*features.compute_grams(features.create_pixel_weights(mask)), colour_covariance]
    return _ImageSample(
        cells=[layer[indices.to(spec.device)] for layer in features.compute_hypercolumns()],
        positions=positions,
        matrices=[style_image.weight * matrix for matrix in matrices],
    )


def _normalise_hypercolumns(columns: list[Tensor], means: list[Tensor]) -> Tensor:
    """Return N×D vectors whose dot product is the mean cosine similarity of the centred layers."""
    centred = [F.normalize(layer - mean, dim=1) for layer, mean in zip(columns, means, strict=True)]
    return torch.cat(centred, 1) / len(columns) ** 0.5


def _compute_principal_axes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return eigenvalues and column eigenvectors, largest first. The ridge keeps a uniform image solvable."""
    ridge = 1e-5 * matrix.trace() / len(matrix) + 1e-9
    eigenvalues, axes = torch.linalg.eigh(matrix + ridge * torch.eye(len(matrix)))
    return eigenvalues.flip(0).clamp(min=0), axes.flip(1)


def _compute_colour_axes(covariance: Tensor, tuning: BankTuning) -> Tensor:
    """Return the 3×3 basis of colour updates. Under a pencil drawing it is almost pure luminance."""
    eigenvalues, axes = _compute_principal_axes(covariance + 1e-6)
    rates = (eigenvalues / eigenvalues[0]).sqrt()
    rates[1:].clamp_(*tuning.chroma_rate_range)
    return (3**0.5 * axes * rates).T * (eigenvalues[0].sqrt() / tuning.full_rate_contrast).clamp(0.5, 1)


def _compute_gram_projection(gram: Tensor, tuning: BankTuning) -> Tensor:
    """Return a C×C matrix P for which P @ gram @ P.T is partly whitened and has a norm of 1."""
    eigenvalues, axes = _compute_principal_axes(gram)
    gains = (eigenvalues + 0.02 * eigenvalues.mean() + 1e-9) ** -tuning.gram_whitening_exponent
    return (axes * gains).T / (gains**2 * eigenvalues).norm().sqrt()
