from pathlib import Path
from typing import Annotated

from typer import Option

from ..settings import SAM_MODEL
from .options import Device, Output, Overwrite, Photos


def write_subject_masks(
    photos: Photos,
    output: Output,
    include: Annotated[
        str, Option(help="A point on each thing that you want, in pixels, such as '120,80; 300,45'.")
    ] = "",
    exclude: Annotated[str, Option(help="A point on each thing to leave out.")] = "",
    box: Annotated[
        tuple[float, float, float, float] | None,
        Option(help="A box around the subject: its left, top, right and bottom, in pixels."),
    ] = None,
    rough: Annotated[Path | None, Option(help="A roughly painted mask, which snaps to the object.")] = None,
    sam: Annotated[str, Option(help="A SAM file, or facebook/sam-vit-base.")] = SAM_MODEL,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Write a mask of each photo's subject, white on black."""
    from ..io.pictures import get_writable_format, read_mask, read_picture
    from ..models.sam import load_sam
    from ..ops.layers import flatten_alpha
    from ..stages.subject.points import parse_points
    from ..stages.subject.stage import find_subject
    from .batch import run_jobs, select_device
    from .jobs import Job, compute_digest, find_content_files, plan_jobs
    from .resume import BatchState

    jobs = plan_jobs(
        find_content_files(photos, output), output, {"": compute_digest(include, exclude, box, rough, sam)}
    )
    get_writable_format(jobs[0].destination, bits=8)
    batch = BatchState(jobs, photos, output, overwrite, [rough])
    include_points, exclude_points, rough_mask = (
        parse_points(include),
        parse_points(exclude),
        None if rough is None else read_mask(rough),
    )
    target_device = select_device(device)
    segmenter = load_sam(sam).to(target_device)

    def process_job(job: Job) -> None:
        content = read_picture(job.source)
        image = flatten_alpha(content.image.to(target_device), content.alpha)
        mask = find_subject(
            image, include=include_points, exclude=exclude_points, box=box, rough=rough_mask, sam=segmenter
        )
        batch.write_output(job, job.destination, mask)

    run_jobs(batch, process_job)
