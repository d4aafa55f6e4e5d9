"""The error of an image itself, as far as held-out frames can show it: what `compare` ranks by.

The residual r = y − H x is the image's error seen through H, which weakens fine detail. So the plain loss is lenient
to a soft image and harsh to an over-sharpened one, where PSNR weighs all detail alike. This undoes H instead:

    δ = (JᵀJ + ε I)⁻¹ Jᵀ r

is the least correction that makes the image explain the frames, and the score is its mean square. J is H from the
result's encoding to the frames'. It is the same for all images, so the frames' noise adds about as much to each score,
and the difference of two scores is that of the mean squared errors, in the detail that the frames show.
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, cg

from ..loss import SelfSupervisedLoss
from .baselines import bicubic

# ε, as a share of what JᵀJ leaves of a flat image. Detail counts down to a contrast of about 5 %; below that, errors
# of the model and noise would decide.
DAMPING = 0.003
ROUNDS = 16  # of conjugate gradients; more do not rank better
SMOOTHING = 0.4  # input pixels: takes the worst noise off the reference frame, and leaves its edges


class BackprojectedError:
    """Scores images on the held-out frames of a `SelfSupervisedLoss`, in the result's squared units."""

    def __init__(self, loss: SelfSupervisedLoss) -> None:
        self.loss, scale = loss, loss.model.scale
        # The response's slope is taken at the reference frame, and at no method's result.
        scene = gaussian_filter(bicubic(loss.inputs, scale), SMOOTHING * scale, axes=(0, 1))
        self._jacobian = loss.linearised(scene)
        flat = self._jacobian @ np.ones(scene.size, np.float32)
        self._damping = DAMPING * float(flat @ flat) / scene.size

    def __call__(self, image: np.ndarray) -> float:
        jacobian, count = self._jacobian, self._jacobian.shape[0]
        # δ = Jᵀ (J Jᵀ + ε I)⁻¹ r is the same correction, with fewer unknowns when the image is enlarged.
        normal = LinearOperator(
            (count, count), lambda r: jacobian @ jacobian.rmatvec(r) + self._damping * r, dtype=np.float32
        )
        weights, _ = cg(normal, self.loss.residuals(image).ravel().astype(np.float32), maxiter=ROUNDS)
        return float(np.mean(np.square(jacobian.rmatvec(weights), dtype=float)))
