"""Does the held-out loss rank methods as PSNR against the truth does? The model behind it is mirestore's own.

    python benchmarks/fairness.py

Each burst is scored twice: with the fitted model and the scoring lens, as `compare` does it, and with the simulator's
true model. What disagreement remains under that belongs to the loss itself, and the rest to the fit.
"""

import sys
from collections import Counter
from itertools import permutations

import numpy as np
from harness import new_parser, run_script, shots, write_results
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.stats import kendalltau

import mirestore
from mirestore.cli.compare import chosen_methods
from mirestore.evaluation.baselines import average
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.summary import Table, mean_and_error

# Keywords of `simulate`.
CONDITIONS = {
    "shake": {"frames": 6, "blur": 10},
    "dark": {"frames": 8, "blur": 4, "noise": 0.03},
    "shake-x2": {"frames": 8, "scale": 2, "blur": 5},
    "steady-x2": {"frames": 8, "scale": 2, "blur": 0},
    "raw-x2": {"frames": 10, "scale": 2, "blur": 0, "cfa": "RGGB", "noise": 0.01},
    "moving-x2": {"frames": 8, "scale": 2, "blur": 0, "moving": 2},
    "soft-lens-x2": {"frames": 8, "scale": 2, "blur": 0, "lens": gaussian_lens(1.5)},
}
LOSSES = {"fitted": "τ", "squared": "τ, L2", "true": "τ, true model"}
CLEAR_GAP = 0.5  # dB; a pair that is nearer than this may fairly go either way


def sharpened(image, scale):
    """An unsharp mask one input pixel wide. It is clipped as PSNR would, so that both scores see one picture."""
    return (2 * image - gaussian_filter(image, scale, axes=(0, 1))).clip(0, 1)


def near_rivals(workers):
    """Methods that are close to mirestore or to a baseline, so that the ranking is not too easy."""
    results = {}

    def variant(burst, scale, smoothing=1):
        if not results:
            results["model"] = mirestore.fit(burst, scale=scale, workers=workers)
        if smoothing not in results:
            results[smoothing] = mirestore.restore(burst, model=results["model"], smoothing=smoothing, workers=workers)
        return results[smoothing]

    return {
        "mirestore": variant,
        "mirestore, smoothed": lambda burst, scale: variant(burst, scale, smoothing=16),
        "mirestore, sharpened": lambda burst, scale: sharpened(variant(burst, scale), scale),
        "average, sharpened": lambda burst, scale: sharpened(average(burst, scale), scale),
    }


def score_twice(burst, truth, true_model, methods, workers):
    """For each method, its PSNR and its loss under each model."""
    fitted = mirestore.compare(burst, methods, scale=true_model.scale, truth=truth, workers=workers)
    images = {name: score.image for name, score in fitted.items() if not score.error}
    true = mirestore.compare(burst, images, model=true_model, held_out=fitted.held_out)
    squared = mirestore.SelfSupervisedLoss(fitted.model, burst, fitted.held_out, norm="l2")
    return {
        name: {
            "psnr": fitted[name].psnr,
            "fitted": fitted[name].loss,
            "squared": squared(fitted[name].alignment(image)),
            "true": true[name].loss,
            "undecided": fitted[name].undecided,
        }
        for name, image in images.items()
    }


def tau(scores, model):
    return kendalltau([row["psnr"] for row in scores.values()], [-row[model] for row in scores.values()]).statistic


def regret(scores):
    """The decibels given up by choosing the method of least loss."""
    return max(row["psnr"] for row in scores.values()) - min(scores.values(), key=lambda row: row["fitted"])["psnr"]


def undecided_share(scores):
    return sum(len(row["undecided"]) for row in scores.values()) / (len(scores) * (len(scores) - 1))


def reversals(scores):
    """The pairs (preferred, better) in which the loss prefers a method that is clearly worse."""
    return [
        (first, second)
        for (first, one), (second, other) in permutations(scores.items(), 2)
        if one["fitted"] < other["fitted"] and one["psnr"] < other["psnr"] - CLEAR_GAP
    ]


def tables(results):
    everything = [scores for bursts in results.values() for scores in bursts.values()]
    groups = {condition: list(bursts.values()) for condition, bursts in results.items()} | {"all": everything}

    def mean_tau(bursts, model):
        found = mean_and_error([tau(scores, model) for scores in bursts])
        return " ± ".join(f"{found[part]:.2f}" for part in ("mean", "error") if found[part] is not None)

    agreement = [
        [
            name,
            *(mean_tau(bursts, model) for model in LOSSES),
            f"{np.mean([regret(scores) for scores in bursts]):.2f}",
            f"{100 * np.mean([undecided_share(scores) for scores in bursts]):.0f}",
        ]
        for name, bursts in groups.items()
    ]
    wrong = [(pair, pair[1] in scores[pair[0]]["undecided"]) for scores in everything for pair in reversals(scores)]
    counts, marked = Counter(pair for pair, _ in wrong), Counter(pair for pair, undecided in wrong if undecided)
    return (
        Table(["condition", *LOSSES.values(), "dB lost by trusting the loss", "% of pairs undecided"], agreement),
        Table(
            [
                "the loss prefers",
                f"to one over {CLEAR_GAP} dB better",
                f"bursts of {len(everything)}",
                "marked undecided",
            ],
            [[*pair, str(count), str(marked[pair])] for pair, count in counts.most_common()],
        ),
    )


def plot(results):
    figure = Figure((3 * min(4, len(results)) + 2, 3 * -(-len(results) // 4)), layout="constrained")
    names = list(dict.fromkeys(name for bursts in results.values() for scores in bursts.values() for name in scores))
    marks = {}
    for place, (condition, bursts) in enumerate(results.items()):
        axes = figure.add_subplot(-(-len(results) // 4), min(4, len(results)), place + 1)
        for scores in bursts.values():
            best, least = max(row["psnr"] for row in scores.values()), min(row["fitted"] for row in scores.values())
            for name, row in scores.items():
                (marks[name],) = axes.plot(row["psnr"] - best, row["fitted"] / least, f"C{names.index(name) % 10}o")
        axes.set(title=condition, xlabel="dB from the best", ylabel="loss over the least")
    figure.legend(marks.values(), marks, loc="outside right center")
    return figure


def main(argv=None):
    parser = new_parser(__doc__)
    parser.add_argument("conditions", nargs="*", metavar="CONDITION", help=f"of {', '.join(CONDITIONS)}")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.conditions) - set(CONDITIONS):
        parser.error(f"there is no condition {unknown.pop()}")
    usual = chosen_methods(arguments, workers=arguments.workers)
    results = {}
    for condition in arguments.conditions or CONDITIONS:
        for name, burst, truth, model in shots(arguments, **CONDITIONS[condition]):
            scores = score_twice(burst, truth, model, usual | near_rivals(arguments.workers), arguments.workers)
            results.setdefault(condition, {})[name] = scores
            print(f"{condition}, {name}: τ {tau(scores, 'fitted'):.2f} over {len(scores)} methods", file=sys.stderr)
    text = "\n\n".join(map(str, tables(results)))
    write_results(arguments.output / "-".join(["fairness", *arguments.conditions]), results, text, plot(results))


if __name__ == "__main__":
    run_script(main)
