"""What each departure from Algorithm 1 is worth. Each method is the one before it, with one more.

python benchmarks/departures.py
python benchmarks/departures.py shake
"""

from dataclasses import replace
from functools import partial

from harness import evaluate, new_parser, parse_with_names, run_script, shots, simulated_case, write_groups
from quality import SUITES

import mirestore
from mirestore._runtime.threads import threads
from mirestore.baseline import at_rest, zhang_carin
from mirestore.calibration.noise.measurement import noise_of_pairs
from mirestore.calibration.photometry.levels import surveyed_response
from mirestore.motion.luminance import Luminance
from mirestore.solvers import zhang2014
from mirestore.solvers.blind import pyramid
from mirestore.solvers.blind.problem import FreeParameters, Stage
from mirestore.solvers.nonblind.tiles import reconstruct
from mirestore.solvers.priors import TotalVariation

CASES = ("shake", "dark", "shake-x2", "moving")
MAX_BLUR = 20  # it covers the longest shake of these


def quietly(share):
    pass


def guarded_loop(luminance, model):
    """`Level`'s loop, with the paper's full z‖h‖² term and its λ at every level."""
    stage = Stage(1, pyramid.REFINEMENT.budget, zhang2014.ITERATIONS, variance_weight=1.0)
    return pyramid.descend(luminance, model, stage, FreeParameters(), quietly, finest=0.5 if model.scale > 1 else 1)


def lighter_variance_term(luminance, model):
    return pyramid.descend(
        luminance, model, pyramid.search_stage(model), FreeParameters(), quietly, finest=0.5 if model.scale > 1 else 1
    )


def refinement(luminance, model):
    return pyramid.refine(luminance, pyramid.search(luminance, model, FreeParameters(), quietly), FreeParameters())


def with_blind_step(blind_step, burst, scale):
    """`zhang_carin`, but for its blind step."""
    with threads(None):
        luminance = Luminance(burst, surveyed_response(burst))
        model = blind_step(luminance, at_rest(luminance, scale))
        model = replace(noise_of_pairs(luminance, model).model, aliasing=0)
        return burst.shaped(reconstruct(burst, model, quietly, TotalVariation))


LADDER = {
    "zhang_carin": partial(zhang_carin, max_blur=MAX_BLUR),
    "guarded loop": partial(with_blind_step, guarded_loop),
    "lighter variance term": partial(with_blind_step, lighter_variance_term),
    "refinement": partial(with_blind_step, refinement),
    "calibration and flow": partial(mirestore.restore, prior="tv"),
    "DCT prior": mirestore.restore,
}


def main(argv=None):
    arguments = parse_with_names(new_parser(__doc__), argv, "suite", SUITES, CASES)
    groups = {
        suite: {
            name: evaluate(simulated_case(name, burst, truth), LADDER)
            for name, burst, truth, _ in shots(arguments, **SUITES[suite])
        }
        for suite in arguments.names or CASES
    }
    write_groups(arguments.output / "-".join(["departures", *arguments.names]), groups)


if __name__ == "__main__":
    run_script(main)
