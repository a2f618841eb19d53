"""Checks the network as an instrument, and prints the tables of the model card.

python scripts/bench/instrument.py images.npz LARGE_PHOTOGRAPHS [SECTION ...]
"""

import argparse
import math
import random
from pathlib import Path

import numpy as np
import targets
import torch
from torch import Tensor
from torch.nn import functional

import dcnet
from dcnet.datasets.folder import Listing
from dcnet.datasets.images import at_size
from dcnet.datasets.sources import as_grey
from dcnet.methods.loading import MethodLoader
from dcnet.optics.simulation import Source, expose
from dcnet.runtime import expecting, keep_freed_memory, seeded
from dcnet.scoring.metrics import Z90, psnr
from dcnet.training.masks import FAMILIES


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Bench:
    """Every method sees the same counts, and is told only the camera."""

    def __init__(self, net: str, photos: Tensor, large: Tensor, count: int, seed: int) -> None:
        self.net, self.count, self.seed = MethodLoader(net), count, seed
        self.photos, self.large = photos, large
        self.rivals = {name: MethodLoader(name) for name in ("pi", "dsc_exact")}

    def run(
        self, method: MethodLoader, truth: Tensor, camera: dcnet.Camera, alpha: float
    ) -> tuple[Tensor, Tensor | None]:
        """The images and standard deviations, on the scale of `truth`."""
        exposure = expose(truth, camera, Source(alpha), seeded(self.seed, alpha))
        with expecting(4, len(truth)):
            result = method(exposure.measurement)
        scale = (result.intensity / exposure.alpha)[:, None, None]
        return result.image * scale, None if result.std is None else result.std * scale

    def gains(self, rival: str, camera: dcnet.Camera, alpha: float) -> tuple[float, float]:
        """The mean gain in dB over `rival` on photographs, and on the worst kind of target."""
        side, few = camera.shape[0], max(1, self.count // 4)
        drawn = [targets.batch(kind, few, side, self.seed) for kind in targets.KINDS]
        truth = torch.cat([at_size(self.photos[: self.count], camera.shape, "bilinear"), *drawn])
        ours, theirs = (
            psnr(self.run(method, truth, camera, alpha)[0], truth)
            for method in (self.net, self.rivals[rival])
        )
        photos, *kinds = (ours - theirs).split([self.count, *[few] * len(drawn)])
        return float(photos.mean()), min(float(kind.mean()) for kind in kinds)

    def spots(self) -> None:
        """A faint Gaussian spot beside two bright ones, in complete runs at 64 x 64."""
        row(
            "width",
            "field",
            "α",
            "flux kept at 5σ",
            "8σ",
            "within 3 std at 5σ",
            "8σ",
            "no false spot",
        )
        camera, runs = dcnet.Camera(64, gain=1), 3 * self.count
        for width, field, alpha in [
            (1.5, 0, 100),
            (1.5, 0.01, 20),
            (1, 0.003, 1000),
            (2.5, 0.02, 200),
        ]:
            bright = sum(targets.gaussian(64, place, width) for place in [(16, 20), (44, 47)])
            places = np.random.default_rng(self.seed).integers((40, 10), (54, 28), (runs, 2))
            faint = torch.stack([targets.gaussian(64, place, width) for place in places])
            ground = (field + (1 - field) * bright).expand(runs, -1, -1)
            # The plain inverse has the variance mean(f) / α at every pixel.
            sigma = math.sqrt(ground.mean() / alpha) / float(faint[0].norm())
            kept, inside, near = [], [], faint > math.exp(-4.5)
            empty, empty_std = self.run(self.net, ground, camera, alpha)
            for strength in (5, 8):
                truth = ground + strength * sigma * faint
                image, std = self.run(self.net, truth, camera, alpha)
                kept.append(((image - empty) * near).sum() / ((truth - ground) * near).sum())
                inside.append(((image - truth).abs() <= 3 * std)[faint == 1].float().mean())
            false = ((empty - ground > 4 * empty_std) & (bright < 1e-3)).any(2).any(1)
            shares = (*kept, *inside, 1 - false.float().mean())
            row(width, field, alpha, *(f"{share:.0%}" for share in shares))

    def inverse(self) -> None:
        """Complete runs at 32 x 32: the gain over the plain inverse, photographs / worst target."""
        levels = (1e2, 1e3, 1e4, 1e5, 1e6, 1e8)
        row("α", *(f"{alpha:g}" for alpha in levels))
        for basis in ("walsh", "fourier", "raster"):
            camera = dcnet.Camera(32, basis=basis, gain=1)
            row(basis, *("{:+.2f} / {:+.2f}".format(*self.gains("pi", camera, a)) for a in levels))

    def masks(self) -> None:
        """Half as many masks as pixels at 32 x 32: the gain over dsc_exact, as in `inverse`."""
        levels = (2, 50, 2500, 1e6)
        row("α", *(f"{alpha:g}" for alpha in levels))
        cameras = {
            f"{basis}, {order}": dcnet.Camera(32, order, 512, basis=basis, gain=1)
            for basis, order in [
                ("walsh", "zigzag"),
                ("walsh", "random"),
                ("fourier", "zigzag"),
                ("raster", "random"),
            ]
        }
        for name, make in FAMILIES.items():
            masks = make(512, (32, 32), random.Random(self.seed))
            cameras[name] = dcnet.Camera(masks=masks, gain=1)
        for name, camera in cameras.items():
            gains = (self.gains("dsc_exact", camera, alpha) for alpha in levels)
            row(name, *("{:+.2f} / {:+.2f}".format(*pair) for pair in gains))

    def photographs(self) -> None:
        """A quarter of the Walsh patterns: pixels within the 90% interval (gain over dsc_exact)."""
        levels = (2, 50, 2500)
        row("side", *(f"α = {alpha}" for alpha in levels))
        for side in (16, 32, 64, 128, 256):
            camera, cells = dcnet.Camera(side, ratio=0.25, gain=1), []
            # Enlarged photographs would be smoother than any real scene.
            is_small = side <= self.photos.shape[1]
            photos = self.photos[: self.count * 256 // side] if is_small else self.large
            truth = at_size(photos, camera.shape, "bilinear")
            for alpha in levels:
                image, std = self.run(self.net, truth, camera, alpha)
                linear = self.run(self.rivals["dsc_exact"], truth, camera, alpha)[0]
                inside = ((image - truth).abs() <= Z90 * std).float().mean()
                cells.append(
                    f"{inside:.1%} ({(psnr(image, truth) - psnr(linear, truth)).mean():+.1f})"
                )
            row(side, *cells)

    def layouts(self) -> None:
        """Whole files at 32 x 32: the 90% interval's hold near objects / in the background."""
        row("readings", "units", *(kind.__name__ for kind in targets.KINDS))
        for layout in ("pairs", "plus", "differences"):
            for gain in (1, None):
                cells = (self._held(kind, layout, gain) for kind in targets.KINDS)
                row(layout, "photons" if gain else "unknown", *cells)

    def _held(self, kind: targets.Kind, layout: str, gain: float | None) -> str:
        """Over a quarter and all of the patterns, and α of 10, 100 and 1000."""
        truths, inside = targets.batch(kind, self.count, 32, self.seed), []
        for index, truth in enumerate(truths):
            camera = dcnet.Camera(32, ratio=(0.25, 1)[index % 2], readings=layout, gain=gain)
            alpha, unit = 10 ** (1 + index % 3), 1 if gain else 0.37
            readings = unit * dcnet.simulate(truth.numpy(), camera, alpha, self.seed + index)
            picture = dcnet.reconstruct(readings, camera, net=self.net, check=False)
            inside.append(abs(picture.image - alpha * unit * truth.numpy()) <= Z90 * picture.std)
        near = (functional.max_pool2d(truths[:, None], 5, 1, 2)[:, 0] > 0.05).numpy()
        return f"{np.stack(inside)[near].mean():.0%} / {np.stack(inside)[~near].mean():.0%}"


SECTIONS = ("spots", "inverse", "masks", "photographs", "layouts")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="an .npz file with photographs under 'test'")
    parser.add_argument("large", type=Path, help="a folder with larger photographs under test/")
    parser.add_argument("sections", nargs="*", default=SECTIONS)
    parser.add_argument("--net", default="universal", help="a checkpoint in place of the shipped")
    parser.add_argument("--count", type=int, default=24, help="photographs in each cell")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keep_freed_memory()
    images = as_grey(np.load(arguments.images)["test"])
    large = Listing.of(arguments.large).load((256, 256))[1]
    bench = Bench(arguments.net, images, large, arguments.count, arguments.seed)
    for section in (getattr(bench, name) for name in arguments.sections):
        print(f"\n{section.__doc__}\n")
        section()
