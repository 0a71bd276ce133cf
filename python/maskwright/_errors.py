class MaskwrightError(RuntimeError):
    """Any fault. Where it is no InputError, a command would end with status 1."""


class InputError(MaskwrightError, ValueError):
    """A fault in the data, a model's file or an argument. It names the cause and the cure."""
