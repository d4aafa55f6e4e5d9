"""Several methods on one burst, scored by frames that none of them saw, or against a truth."""

import time
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_args

import numpy as np

from .. import __version__
from .._input import options as checked
from ..burst import Burst
from ..errors import InputError
from ..io import load
from ..model.forward import ForwardModel
from ..pipeline import fit
from .alignment import Alignment
from .judge import Judge, Norm
from .methods import MadeElsewhere, Method, as_result, resolve_all
from .metrics import BORDER, Metric, align_to_truth, check_border, psnr, ssim, without_border
from .ranges import check_against_frame, check_against_truth
from .ranking import undecided
from .scoring_lens import scoring_lenses
from .summary import comparison_table
from .tables import as_csv, as_latex, as_markdown


@dataclass(frozen=True, eq=False)
class Score:
    """How one method did. If it failed, `error` says why and the scores are None.

    Attributes
    ----------
    loss : float or None
        The error on the held-out frames in the comparison's `norm`, after `alignment`.
    alignment : Alignment or None
        The shift and gain that were fitted for the loss.
    other_losses : tuple of float
        The loss through the other plausible lenses. It is empty if the lens is known.
    undecided : tuple of str
        The methods whose order against this one changes with the lens.
    unseen, unseen_excess : float or None
        The root mean square of the detail that no frame can see, and of the part of it that no scene would have.
    psnr, ssim : float or None
        Against the truth, after `truth_alignment` and without the border.
    metrics : dict
        The caller's own, under the same rule.
    seconds : float or None
        Of the call alone.
    verified : bool
        False for an image made elsewhere, which may have seen every frame.
    image : ndarray
        What the method gave, before any alignment.
    """

    loss: float | None = None
    alignment: Alignment | None = None
    psnr: float | None = None
    ssim: float | None = None
    truth_alignment: Alignment | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float | None = None
    verified: bool = True
    error: str | None = None
    image: np.ndarray | None = field(default=None, repr=False)
    other_losses: tuple[float, ...] = ()
    undecided: tuple[str, ...] = ()
    unseen: float | None = None
    unseen_excess: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Score]):
    """Each method's `Score` by name, with all that is needed to repeat them. It prints as a table.

    Attributes
    ----------
    burst : Burst
    model : ForwardModel or None
        The scoring model, of all the frames. If no frame is held out, none is needed.
    input_frames, held_out : tuple of int
    scale, seed, border : int
    norm : {"backprojected", "l1", "l2"}
    truth : ndarray or None
    register : bool
    lens_widths : (float, float, float) or None
        The narrowest, the likeliest and the widest scoring lens, each as the standard deviation in input pixels of a
        Gaussian on top of a square pixel. None if the lens was not estimated.
    """

    scores: dict[str, Score]
    burst: Burst
    model: ForwardModel | None
    input_frames: tuple[int, ...]
    held_out: tuple[int, ...]
    scale: int
    seed: int
    border: int
    norm: Norm
    truth: np.ndarray | None
    register: bool = True
    lens_widths: tuple[float, float, float] | None = None

    def __getitem__(self, name: str) -> Score:
        return self.scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return as_markdown(comparison_table(self.as_dict())).rstrip()

    def as_csv(self) -> str:
        """The table with its numbers unrounded."""
        return as_csv(comparison_table(self.as_dict()))

    def as_latex(self) -> str:
        """The table as a `tabular` for the package `booktabs`."""
        return as_latex(comparison_table(self.as_dict()))

    def as_dict(self) -> dict[str, Any]:
        """Everything but the images and the model, in types that `json` takes."""
        methods = {name: asdict(replace(score, image=None)) for name, score in self.items()}
        return {
            "version": __version__,
            "scale": self.scale,
            "seed": self.seed,
            "norm": self.norm,
            "register": self.register,
            "lens_widths": self.lens_widths,
            "input_frames": list(self.input_frames),
            "held_out": list(self.held_out),
            "border": None if self.truth is None else self.border,
            "methods": {name: {key: row[key] for key in row if key != "image"} for name, row in methods.items()},
        }


def compare(
    images: Any,
    methods: Mapping[str, Any] | Iterable[Any] | None = None,
    *,
    scale: int | None = None,
    truth: Any = None,
    metrics: Mapping[str, Metric] | None = None,
    held_out: Iterable[int] | None = None,
    all_frames: bool = False,
    seed: int = 0,
    norm: Norm = "backprojected",
    register: bool = True,
    border: int | None = None,
    model: ForwardModel | None = None,
    **options: Any,
) -> Comparison:
    """Run each method on the same frames of a burst, and score it on the others.

    Parameters
    ----------
    images : Burst, arrays or paths
        Two frames or more, unless `all_frames` is set.
    methods : dict or list, optional
        Each is anything that `methods.resolve` takes, and is called as `method(burst, scale=)` on its own copy of the
        input frames, with the reference first. By default, mirestore and the baselines.
    scale : int, optional
    truth : array or path, optional
        In the space of `restore`'s result, or in counts like the frames'. It adds PSNR and SSIM.
    metrics : dict, optional
        More functions of `(image, truth)` by name. They get both aligned and without the border.
    held_out : sequence of int, optional
        By default a third of the frames, drawn with `seed`.
    all_frames : bool
        Gives the methods every frame, and scores them against the truth alone, as published figures do.
    seed : int
    norm : {"backprojected", "l1", "l2"}
        Whether the loss is the mean square of the correction that the held-out frames ask of the image, which follows
        PSNR best, or the mean absolute or mean squared error with which the image predicts them.
    register : bool
        Whether each result gets a shift and a gain before it is scored. If not, PSNR and SSIM are scikit-image's, of
        the result as it is.
    border : int, optional
        Output pixels that the scores against the truth leave out. By default 12, or none without `register`.
    model : ForwardModel, optional
        A known scoring model. By default it is fitted once, to all the frames, and gets a lens of its own.
    **options
        Those of `fit`. They shape the frames and the scoring model, and are not passed to any method. A given
        `lens` is taken as known.

    Returns
    -------
    Comparison
        A method that raises, or whose result cannot be scored or is on another range, has an `error` there.

    Raises
    ------
    InputError
        If the frames, the truth or the description of a method cannot be used.
    """
    levels_given = options.get("levels") is not None
    reading = "cfa", "valid", "levels", "encoding", "dark", "flat"
    burst = load(images, **{name: options.pop(name, None) for name in reading})
    functions = resolve_all(methods)
    if norm not in get_args(Norm):
        raise InputError(f"norm must be one of {', '.join(get_args(Norm))}, not {norm!r}")
    if all_frames and truth is None:
        raise InputError("with all frames given to the methods, only a truth can score them")
    if all_frames and held_out is not None:
        raise InputError("frames cannot be held out if the methods are to have all frames")
    if len(burst) < 2 and not all_frames:
        raise InputError(f"{burst.names[0]} is the only frame, but a comparison needs another to hold out")
    if model is not None and scale not in (None, model.scale):
        raise InputError(f"the model is for scale {model.scale}, not {scale}")
    scale = model.scale if model else checked.scale(scale)
    if metrics and truth is None:
        raise InputError(f"the metrics {', '.join(metrics)} need a truth")
    margin = (BORDER if register else 0) if border is None else border
    if truth is not None:
        try:
            truth = as_result(truth, burst, scale, levels_given=levels_given)
        except InputError as error:
            raise InputError(f"cannot use the truth: {error}") from error
        check_border(truth.shape, margin)

    lenses = None
    # With no frame held out, a model could only tell which frame is the reference.
    if model is None and (not all_frames or options.get("reference") is not None):
        model = fit(burst, scale=scale, **options)
        if not all_frames and options.get("lens") is None and "lens" not in (options.get("fixed") or ()):
            lenses = scoring_lenses(burst, model, workers=options.get("workers"))
            model = replace(model, lens=lenses.likeliest)
    held: tuple[int, ...]
    if model is None or all_frames:
        first = (model.reference if model else None) or 0
        judge, held, inputs = None, (), (first, *(index for index in range(len(burst)) if index != first))
    else:
        judge = Judge(model, burst, held_out, norm, seed, lenses.others if lenses else ())
        held, inputs = judge.loss.held_out, judge.loss.input_frames

    def scored(score: Score) -> Score:
        if (image := score.image) is None:
            return score
        try:
            if truth is None:
                check_against_frame(image, burst, inputs[0])
            else:
                check_against_truth(image, truth)
            score = score if judge is None else replace(score, **judge(image, register)._asdict())
            return score if truth is None else _with_truth(score, image, truth, margin, register, metrics or {})
        except Exception as error:  # such as a user's metric that fails
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return replace(score, error=f"cannot score its result: {cause}")

    scores = {name: scored(run_method(method, burst.select(inputs), scale)) for name, method in functions.items()}
    widths = lenses.widths if lenses else None
    return Comparison(
        _with_undecided(scores), burst, model, inputs, held, scale, seed, margin, norm, truth, register, widths
    )


def run_method(method: Method, burst: Burst, scale: int) -> Score:
    """A method's checked image and its time, or its error."""
    verified = not isinstance(method, MadeElsewhere)
    frames = deepcopy(burst)  # a method may write on them, and a view would keep held-out frames within reach
    try:
        start = time.perf_counter()
        result = method(frames, scale=scale)
        seconds = time.perf_counter() - start
    except (Exception, SystemExit) as error:  # research code is apt to call exit()
        return Score(verified=verified, error=f"{type(error).__name__}: {error}")
    try:
        return Score(seconds=seconds if verified else None, verified=verified, image=as_result(result, burst, scale))
    except InputError as error:
        return Score(verified=verified, error=f"cannot use its result: {error}")


def _with_truth(
    score: Score, image: np.ndarray, truth: np.ndarray, border: int, register: bool, metrics: Mapping[str, Metric]
) -> Score:
    if register:
        image, truth, alignment = align_to_truth(image, truth, border)
    else:
        image, truth, alignment = without_border(image, border), without_border(truth, border), Alignment()
    others = {name: float(metric(image.copy(), truth.copy())) for name, metric in metrics.items()}
    return replace(score, psnr=psnr(image, truth), ssim=ssim(image, truth), truth_alignment=alignment, metrics=others)


def _with_undecided(scores: dict[str, Score]) -> dict[str, Score]:
    losses = {name: [score.loss, *score.other_losses] for name, score in scores.items() if score.loss is not None}
    return scores | {name: replace(scores[name], undecided=tuple(rivals)) for name, rivals in undecided(losses).items()}
