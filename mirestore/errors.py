"""What the package raises and warns."""


class InputError(ValueError):
    """Frames, files or options that cannot be used. The message names the culprit and the cause."""


class RestorationWarning(UserWarning):
    """The result was made another way than asked: a frame was left out, or a simpler model was used."""
