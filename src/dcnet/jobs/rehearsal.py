"""Tries a run on two flat scenes, so that a mistake shows before any data is read."""

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.jobs.setup import Setup
from dcnet.methods.base import Method
from dcnet.model.files import Prior
from dcnet.model.spectral import SpectralPrior
from dcnet.optics.bases import Basis, Shape
from dcnet.optics.simulation import Source, expose
from dcnet.runtime import expecting, seeded
from dcnet.training.objective import make_loss


class Rehearsal(Setup):
    """A setup with stand-ins for everything that would come from the images."""

    has_training_images = True

    def prior(self, shape: Shape) -> Prior:
        return SpectralPrior(0.5, torch.ones(shape))

    def variance_order(self, basis: Basis) -> Tensor:
        return torch.arange(basis.count)

    def run(self) -> Method:
        """Build the method, with initial weights, and run it and the loss."""
        settings, method = self.settings, self.loader.initial(self.camera.patterns)
        scenes = torch.full((2, *self.camera.shape), 0.5, device=self.device)
        source = Source(settings.alpha.mean[0], settings.alpha.spread, settings.protocol.flickers)
        exposure = expose(scenes, self.camera, source, seeded("rehearsal", device=self.device))
        try:
            with torch.no_grad(), expecting(1, len(scenes)):
                method.begin_stage(0, [exposure])
                prepared = method.prepare(exposure.measurement)
                refined = method.refine(prepared.start, prepared.measurement)
                if settings.train:
                    make_loss(settings.train.loss)(scenes[:, None], scenes[:, None]).mean()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise DcnetError(f"{settings.net_name} fails on two test scenes: {error}") from error
        for output in refined if isinstance(refined, tuple) else [refined]:
            if (found := getattr(output, "shape", type(output))) != scenes.shape:
                raise DcnetError(
                    f"{settings.net_name} returned {found}, not {tuple(scenes.shape)}."
                )
        return method
