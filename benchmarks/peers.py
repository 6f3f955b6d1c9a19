"""Times mstyle beside CAP-VSTNet and MicroAST, each run from a checkout of its authors' code, and SAM's predictor."""

import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from timing import load_example, measure_interleaved, print_row
from torch import Tensor

import mstyle_core as ms
from mstyle_core.io.tensors import read_tensors

SIZE = (512, 1024)
Method = Callable[[Tensor, Tensor], Tensor]


def load_cap_vstnet(checkout: Path, weights: Path, device: str) -> Method:
    """Return CAP-VSTNet, configured as its image_transfer.py configures the artistic mode."""
    sys.path.append(str(checkout))
    layout = dict(nBlocks=[10, 10, 10], nStrides=[1, 2, 2], nChannels=[16, 64, 256], in_channel=3, mult=4)
    net = import_module("models.RevResNet").RevResNet(**layout, hidden_dim=64, sp_steps=1)
    net.load_state_dict(read_tensors(weights)[0])
    net, whitening = net.to(device).eval(), import_module("models.cWCT").cWCT()
    return lambda content, style: net(whitening.transfer(net(content), net(style)), forward=False)


def load_microast(checkout: Path, device: str) -> Method:
    sys.path.append(str(checkout))
    module = import_module("net_microAST")
    classes = dict(
        content_encoder=module.Encoder, style_encoder=module.Encoder, modulator=module.Modulator, decoder=module.Decoder
    )
    submodules = {name: module_class() for name, module_class in classes.items()}
    for name, submodule in submodules.items():
        submodule.load_state_dict(read_tensors(checkout / "models" / f"{name}_iter_160000.pth.tar")[0])
    return module.TestNet(**submodules).to(device).eval()


def create_subject_jobs(content: Tensor) -> dict[str, Callable[[], object]]:
    from segment_anything import SamPredictor

    predictor, call_indices = SamPredictor(ms.load_sam("facebook/sam-vit-base").model.to(content.device)), count()

    def predict_from_point() -> None:
        predictor.set_image((content[0] * 255).byte().permute(1, 2, 0).cpu().numpy())
        predictor.predict(torch.tensor([SIZE[::-1]]).numpy() / 2, torch.ones(1).numpy())

    # Each call shifts the image, since find_subject caches the last image's embedding.
    return {
        "SAM ViT-B": predict_from_point,
        "find_subject": lambda: ms.find_subject(content.roll(next(call_indices), 3)),
    }


def draw_plot(times: dict[str, float], scores: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.8), layout="constrained")
    titles = {"style_left": "Style left (lower is better)", "ssim": "SSIM to the photo (higher is better)"}
    for (metric, title), axes in zip(titles.items(), figure.subplots(1, 2), strict=True):
        for name, score in scores.items():
            axes.scatter(times[name], score[metric], c="tab:blue" if "paint" in name else "tab:orange")
            axes.annotate(name, (times[name], score[metric]), (7, -3), textcoords="offset points")
        axes.axvline(times["CAP-VSTNet"], c="tab:orange", ls=":")
        axes.text(
            times["CAP-VSTNet"] * 0.95,
            0.5,
            "CAP-VSTNet: time only",
            transform=axes.get_xaxis_transform(),
            rotation=90,
            ha="right",
            va="center",
        )
        axes.set(title=title, xscale="log", xlabel="Seconds at 1024×512", ylim=(0, 1.15 * axes.get_ylim()[1]))
    figure.savefig(path, dpi=100)


@torch.no_grad()
def main(
    cap: Annotated[Path, typer.Option(help="A checkout of linfengWen98/CAP-VSTNet.")],
    weights: Annotated[Path, typer.Option(help="A checkpoint in its official layout, such as art_image.pt.")],
    micro: Annotated[Path, typer.Option(help="A checkout of EndyWon/MicroAST.")],
    device: str = "cpu",
    rounds: int = 3,
    judge: Annotated[Path | None, typer.Option(help="The scoring script. With it, painted-speed.png is drawn.")] = None,
) -> None:
    """Time each method after a warm-up, with the style image analysed on every call."""
    content, style = load_example("rocket", SIZE, device), load_example("night-cafe", SIZE, device)
    load_official = partial(ms.load_transfer, weights, mode="artistic")
    methods: dict[str, Method] = {
        "CAP-VSTNet": load_cap_vstnet(cap, weights, device),
        "transfer": partial(ms.transfer, net=load_official().to(device)),
        "transfer, float32": partial(ms.transfer, net=load_official(precision="float32").to(device)),
        "MicroAST": load_microast(micro, device),
        "paint, one mapping": partial(ms.paint, brushwork=0, by_meaning=False),
        "paint, brushwork=0": partial(ms.paint, brushwork=0),
        "paint, pattern": partial(ms.paint, medium="pattern"),
        "paint": ms.paint,
    }
    results = {name: method(content, style).clamp(0, 1) for name, method in methods.items()}
    times = measure_interleaved({name: partial(method, content, style) for name, method in methods.items()}, rounds)
    measure_interleaved(subject_jobs := create_subject_jobs(content), 1)
    times |= measure_interleaved(subject_jobs, rounds)
    print_row(["Job", "Seconds", "Against", "Seconds", "Ratio"])
    peers = ("CAP-VSTNet", "CAP-VSTNet", "MicroAST", "MicroAST", "CAP-VSTNet", "CAP-VSTNet", "SAM ViT-B")
    for job_name, peer_name in zip((name for name in times if name not in peers), peers, strict=True):
        print_row([job_name, times[job_name], peer_name, times[peer_name], times[peer_name] / times[job_name]])
    mean_squared_error = (results["transfer"] - results["CAP-VSTNet"]).square().mean()
    print(f"transfer agrees with CAP-VSTNet to {-10 * mean_squared_error.log10():.0f} dB")
    if judge:
        scorer, scores = runpy.run_path(str(judge)), {}
        for name in ("MicroAST", "paint, one mapping", "paint, brushwork=0", "paint, pattern", "paint"):
            scores[name] = scorer["score"](
                lambda case, method=methods[name]: method(case.content.to(device), case.style.to(device)),
                scorer["open_cases"](),
            )
            print(name, scores[name])
        draw_plot(times, scores, Path("painted-speed.png"))


if __name__ == "__main__":
    typer.run(main)
