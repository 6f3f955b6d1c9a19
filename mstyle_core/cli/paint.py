from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from ..errors import InputError
from ..settings import (
    ADAPTER,
    CLIP_VISION,
    CONTROLNET,
    DINO_MODEL,
    MODES,
    NEGATIVE_PROMPT,
    PROMPT,
    SD_MODEL,
    PaintSettings,
    Sampling,
    TokenSettings,
    accept_settings,
)
from . import options
from .options import REDRAW_PANEL, REGIONS_PANEL, STYLE_HELP, create_option_annotation, parse_weighted_path, read_blend

DIGEST_EXCLUDED_OPTIONS = ("photos", "style", "output", "overwrite", "device", "comfyui", "config", "precision")

redraw_option = partial(Option, rich_help_panel=REDRAW_PANEL)


@accept_settings(PaintSettings, annotate=create_option_annotation)
@accept_settings(Sampling, into="sampling", annotate=partial(create_option_annotation, panel=REDRAW_PANEL))
@accept_settings(TokenSettings, into="tokens", annotate=partial(create_option_annotation, panel=REDRAW_PANEL))
def paint(
    context: Context,
    photos: options.Photos,
    *,
    style: Annotated[
        list[str],
        Option("--style", "-s", help=f"{STYLE_HELP} Repeat it to paint in each, or give FILE=WEIGHT to blend them."),
    ],
    output: options.Output,
    style_mask: options.StyleMask = None,
    model: options.Model = "artistic",
    mode: options.CheckpointMode = None,
    one_look: Annotated[
        bool, Option("--one-look", help="Make the photos match, so that a thing has the same colour in all.")
    ] = False,
    subject: Annotated[
        str | None,
        Option(
            help="A mask file of the subject, or auto to find it. Its outline stays crisp.",
            rich_help_panel=REGIONS_PANEL,
        ),
    ] = None,
    background: Annotated[
        Path | None, Option(help="A second painting, to paint the background in.", rich_help_panel=REGIONS_PANEL)
    ] = None,
    protect: options.Protect = None,
    keep: options.Keep = None,
    detail: options.Detail = None,
    bits: options.Bits = 8,
    redraw: Annotated[bool, redraw_option("--redraw", help="Redraw the subject's edge with SD1.5.")] = False,
    settings: PaintSettings,
    checkpoint: Annotated[str, redraw_option(help="The SD1.5 model, as a file or a hub name.")] = SD_MODEL,
    controlnet: Annotated[str, redraw_option(help="The ControlNet, as a file or a hub name.")] = CONTROLNET,
    lora: Annotated[list[str] | None, redraw_option(help="A LoRA, as FILE or FILE=WEIGHT. Repeat it for more.")] = None,
    tokens: TokenSettings,
    adapter: Annotated[str, redraw_option(help="The IP-Adapter file for the style tokens.")] = ADAPTER,
    clip_vision: Annotated[str, redraw_option(help="The 2.5 GB file that reads the painting.")] = CLIP_VISION,
    prompt: Annotated[str, redraw_option(help="What the redraw should paint.")] = PROMPT,
    negative_prompt: Annotated[str, redraw_option(help="What it should avoid.")] = NEGATIVE_PROMPT,
    sampling: Sampling,
    precision: options.RedrawPrecision = "auto",
    comfyui: options.ComfyUI = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Paint photos in the style of a painting. Run it again to finish a folder."""
    from .. import pipeline
    from ..io.pictures import get_writable_format, read_mask, read_picture
    from ..models.dino import Encoder, get_default_dino
    from ..models.lookup import find_comfyui, resolve_installed_model
    from ..models.transfer_net import load_transfer
    from ..ops.layers import flatten_alpha
    from ..ops.memory import select_device_by_memory
    from ..ops.prints import compute_print_sides
    from ..ops.resizing import get_size
    from ..sheets import contact_sheet
    from ..stages.brushwork.memory import estimate_peak_bytes
    from ..stages.redraw.diffusers_painter import load_painter
    from ..style.files import load_style
    from ..style.one_look import one_look as fit_one_look
    from ..style.one_look import select_representatives
    from .batch import run_jobs, select_device
    from .jobs import Job, compute_digest, find_content_files, hash_content, plan_jobs
    from .resume import BatchState

    content_files, variants = find_content_files(photos, output), _group_style_variants(style)
    dpi = settings.dpi if compute_print_sides(settings) else None
    subject_path = None if subject in (None, "auto") else Path(str(subject))
    mask_files = dict(subject=subject_path, protect=protect, keep=keep, detail=detail)
    one_look_paths = select_representatives(list(content_files)) if one_look else []
    input_paths = [*mask_files.values(), style_mask, background, None if model in MODES else Path(model)]
    option_values = sorted(
        (name, value) for name, value in context.params.items() if name not in DIGEST_EXCLUDED_OPTIONS
    )
    common_inputs = input_paths, list(map(hash_content, one_look_paths)), option_values
    digests = {
        name: compute_digest(list(map(parse_weighted_path, texts)), *common_inputs) for name, texts in variants.items()
    }
    jobs = plan_jobs(content_files, output, digests)
    get_writable_format(jobs[0].destination, bits)
    if settings.variations > 1:
        jobs = [job.expand_variations(settings.seed, settings.variations) for job in jobs]
    target_device, resolve_model = select_device(device), partial(resolve_installed_model, comfyui or find_comfyui())
    dino = partial(get_default_dino, source=resolve_model("dinov2", DINO_MODEL))
    other_inputs = [*input_paths, *(parse_weighted_path(text)[0] for text in style)]
    batch = BatchState(jobs, photos, output, overwrite, other_inputs, lambda: dino(target_device) is not None)

    styles = {name: read_blend(texts, style_mask) for name, texts in variants.items()}
    background_style, net = background and load_style(background), load_transfer(model, mode=mode).to(target_device)
    file_masks = {name: read_mask(path) for name, path in mask_files.items() if path}
    painter = None
    if redraw:
        painter = load_painter(
            resolve_model("checkpoints", checkpoint),
            resolve_model("controlnet", controlnet),
            loras={
                resolve_model("loras", str(name)): 1 if weight is None else weight
                for name, weight in map(parse_weighted_path, lora or [])
            },
            config=config,
            device=target_device,
            precision=precision,
            prompt=prompt,
            negative_prompt=negative_prompt,
            sampling=sampling,
        )

    def apply_one_look(loaded_style: Any) -> Any:
        if not (loaded_style and one_look):
            return loaded_style
        return fit_one_look(
            loaded_style, _read_valid_images(one_look_paths, 4 * settings.coarse_side), settings=settings
        )

    @lru_cache(1)
    def prepare_variant(variant: str) -> dict[str, Any]:
        """Return the style arguments of `pipeline.paint`. Jobs are grouped by variant, so one cache entry suffices."""
        loaded_style, variant_painter = styles[variant], painter
        if painter and tokens.token_weight:
            adapter_source, clip_vision_source = (
                resolve_model("ipadapter", adapter),
                resolve_model("clip_vision", clip_vision),
            )
            variant_painter = painter.steered(
                loaded_style, adapter=adapter_source, clip_vision=clip_vision_source, settings=tokens
            )
        arguments = dict(
            style=apply_one_look(loaded_style), background=apply_one_look(background_style), painter=variant_painter
        )
        del styles[variant]
        return arguments

    def process_job(job: Job) -> None:
        content = read_picture(job.source)
        get_writable_format(job.destination, bits, content)
        required_bytes = estimate_peak_bytes(get_size(content.image), settings, settings.variations)
        image, masks = (
            content.image.to(select_device_by_memory(target_device, required_bytes)),
            file_masks | dict(alpha=content.alpha),
        )
        if subject == "auto":
            from ..stages.subject.stage import find_subject

            masks["subject"] = find_subject(flatten_alpha(image, content.alpha))
        encoders: list[Encoder | None] = []

        def record_dino(device: Any) -> Encoder | None:
            encoders.append(dino(device))
            return encoders[-1]

        outputs = pipeline.paint(
            image, **prepare_variant(job.variant), **masks, net=net, dino=record_dino, settings=settings
        )
        write_output = partial(batch.write_output, job, is_fallback=None in encoders)
        for path, variation in zip(job.variation_paths or [job.destination], outputs.split(1), strict=True):
            write_output(path, variation, like=content, dpi=dpi, bits=bits)
        if job.variation_paths:
            write_output(job.destination, contact_sheet(outputs, seed=settings.seed, alpha=content.alpha))

    run_jobs(batch, process_job)


def _group_style_variants(texts: list[str]) -> dict[str, list[str]]:
    """Return the FILE[=WEIGHT] arguments to blend for each variant, by the name of its output subdirectory."""
    if any(parse_weighted_path(text)[1] is not None for text in texts):
        return {"blend": texts}
    variants: dict[str, list[str]] = {}
    for text in texts:
        name = Path(text).resolve().stem
        if any(name.casefold() == other_name.casefold() for other_name in variants):
            raise InputError(f"Two styles are called {name}, and their results would share a folder. Rename one.")
        variants[name] = [text]
    return variants


def _read_valid_images(paths: list[Path], long_side: int) -> Iterator[Any]:
    from ..io.pictures import read_picture
    from ..ops.layers import inpaint_transparent

    for path in paths:
        with suppress(InputError):  # the file's own job reports the error
            content = read_picture(path, long_side=long_side)
            yield content.image if content.alpha is None else inpaint_transparent(content.image, content.alpha)
