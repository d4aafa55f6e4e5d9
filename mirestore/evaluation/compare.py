"""Several methods on one burst, scored by frames that none of them saw, or against a truth."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from .._input import options as checked
from ..burst import Burst
from ..errors import InputError
from ..io import load
from ..loss import SelfSupervisedLoss
from ..model.forward import ForwardModel
from ..pipeline import fit
from .alignment import Alignment, fit_alignment
from .backprojection import BackprojectedError
from .methods import MadeElsewhere, Method, as_result, resolve_all
from .metrics import BORDER, Metric, align_to_truth, check_border, psnr, ssim
from .summary import comparison_table
from .tables import as_csv, as_latex

Norm = Literal["backprojected", "l1", "l2"]
SHIFT_REACH = 2  # input pixels: any convention for the grid is within one, and a shaken frame's peak about as near


@dataclass(frozen=True, eq=False)
class Score:
    """How one method did. If it failed, `error` says why and the scores are None.

    Attributes
    ----------
    loss : float or None
        The error on the held-out frames in the comparison's `norm`, after `alignment`.
    alignment : Alignment or None
        The shift and gain that were fitted for the loss.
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

    def __getitem__(self, name: str) -> Score:
        return self.scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return str(comparison_table(self.as_dict()))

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
            "scale": self.scale,
            "seed": self.seed,
            "norm": self.norm,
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
    border: int = BORDER,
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
    border : int
        Output pixels that the scores against the truth leave out.
    model : ForwardModel, optional
        A known scoring model. By default it is fitted once, to all the frames.
    **options
        Those of `fit`. They shape the frames and the scoring model, and are not passed to any method.

    Returns
    -------
    Comparison
        A method that raises, or returns something that cannot be scored, has an `error` there.

    Raises
    ------
    InputError
        If the frames, the truth or the description of a method cannot be used.
    """
    levels_given = options.get("levels") is not None
    burst = load(images, **{name: options.pop(name, None) for name in ("cfa", "valid", "levels", "encoding")})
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
    if truth is not None:
        try:
            truth = as_result(truth, burst, scale, levels_given=levels_given)
        except InputError as error:
            raise InputError(f"cannot use the truth: {error}") from error
        check_border(truth.shape, border)

    # With no frame held out, a model could only tell which frame is the reference.
    if not all_frames or options.get("reference") is not None:
        model = model or fit(burst, scale=scale, **options)
    if model is None or all_frames:
        first = (model.reference if model else None) or 0
        loss, inputs = None, (first, *(index for index in range(len(burst)) if index != first))
    else:
        loss = SelfSupervisedLoss(model, burst, held_out, norm="l2" if norm == "l2" else "l1", seed=seed)
        inputs = loss.input_frames
        measure: Callable[[np.ndarray], float] = BackprojectedError(loss) if norm == "backprojected" else loss
    scores = {}
    for name, method in functions.items():
        score = run_method(method, burst.select(inputs), scale)
        try:
            score = score if loss is None else _with_loss(score, loss, burst, measure)
            score = score if truth is None else _with_truth(score, truth, border, metrics or {})
        except Exception as error:  # such as the overflowing values of a network that diverged
            score = replace(score, error=f"cannot score its result: {type(error).__name__}: {error}")
        scores[name] = score
    return Comparison(scores, burst, model, inputs, loss.held_out if loss else (), scale, seed, border, norm, truth)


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


def _with_loss(score: Score, loss: SelfSupervisedLoss, burst: Burst, measure: Callable[[np.ndarray], float]) -> Score:
    if score.image is None:
        return score
    model = loss.model
    frames = [
        (index, scored, burst.samples(index)[scored]) for index, scored in zip(loss.held_out, loss.scored, strict=True)
    ]

    def misfit(moved: np.ndarray) -> np.ndarray:
        errors = [
            np.minimum(model.predict(moved, index)[scored], model.response.ceiling) - values
            for index, scored, values in frames
        ]
        return np.concatenate(errors) / (model.response.white - model.response.black)

    alignment = fit_alignment(score.image, misfit, SHIFT_REACH * model.scale)
    return replace(score, loss=measure(alignment(score.image)), alignment=alignment)


def _with_truth(score: Score, truth: np.ndarray, border: int, metrics: Mapping[str, Metric]) -> Score:
    if score.image is None:
        return score
    image, truth, alignment = align_to_truth(score.image, truth, border)
    others = {name: float(metric(image.copy(), truth.copy())) for name, metric in metrics.items()}
    return replace(score, psnr=psnr(image, truth), ssim=ssim(image, truth), truth_alignment=alignment, metrics=others)
