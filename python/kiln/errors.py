"""What Kiln raises. The messages are those of the command line."""


class KilnError(RuntimeError):
    """The base of Kiln's errors. Raised directly for a fault of the machine or the network."""


class BadInputError(KilnError, ValueError):
    """A fault in the caller's arguments or files."""
