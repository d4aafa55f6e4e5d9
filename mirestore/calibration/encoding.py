"""Whether frames are linear or sRGB-encoded: blur is a sum only in linear light, so the right reading fits better."""

from dataclasses import replace

import numpy as np

from ..burst import Burst, Encoding
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..motion.registration import with_exposures
from ..solvers.blind.level import Level, Stage
from ..solvers.blind.pyramid import FINAL_CAUTION, finest_pixel

BUDGET = 50_000  # latent pixels; a tenth of the whole fit's time
ITERATIONS = 3
USEFUL_REACH = 8  # latent pixels; longer kernels are compared at a coarser level, where noise matters less
CONVINCING = 0.25  # the other reading has to lower the log of the misfit by this much


def usual_encoding(burst: Burst) -> Encoding:
    """What to assume: colour and 8-bit pictures are made for screens, deep grey and many bands by instruments."""
    return "srgb" if burst.channels == 3 or burst[0].dtype == np.uint8 else "linear"


def with_best_encoding(luminance: Luminance, model: ForwardModel, reach: float) -> tuple[Luminance, ForwardModel]:
    """The burst and the model as they are, or under the other encoding if the frames then agree better."""
    if len(model.used) == 1 or (model.scale == 1 and model.reach < 1):
        return luminance, model
    response = replace(model.response, encoding="linear" if model.encoding == "srgb" else "srgb")
    reread = Luminance(luminance.burst, response)
    reread.glare = luminance.glare
    rivals = [(luminance, model), (reread, with_exposures(reread, replace(model, response=response)))]
    pixel = max(1.0, model.reach / model.scale / USEFUL_REACH) if model.reach > model.scale else finest_pixel(model)
    stage = Stage(pixel, BUDGET, ITERATIONS, caution=FINAL_CAUTION)
    usual, other = (Level(*rival, stage, guide=luminance).run(reach).disagreement() for rival in rivals)
    return rivals[other < usual - CONVINCING]
