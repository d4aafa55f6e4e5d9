"""H and the self-supervised loss in PyTorch, and what it takes to train with them. It needs the extra `torch`."""

from .dataset import BurstCrops, Example, collate
from .lens import SoftmaxLens
from .loss import SelfSupervisedLoss
from .network import BurstNetwork
from .operator import Operator
from .targets import Targets
from .training import LensLearningLoss, learn_lens, random_batches, train

__all__ = [
    "BurstCrops",
    "BurstNetwork",
    "Example",
    "LensLearningLoss",
    "Operator",
    "SelfSupervisedLoss",
    "SoftmaxLens",
    "Targets",
    "collate",
    "learn_lens",
    "random_batches",
    "train",
]
