"""What Kiln raises. The messages are those of the command line."""


class KilnError(RuntimeError):
    """Any failure of Kiln's. By itself, a fault of the machine or the network."""


class BadInputError(KilnError, ValueError):
    """A fault in the caller's arguments or files."""
