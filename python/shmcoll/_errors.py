"""What the library's statuses are raised as."""


class Error(RuntimeError):
    """Any failure of a call. Its text names the cause."""


class ArgumentError(Error, ValueError):
    """Refused before anything was sent, so the call may be repeated."""


class LayoutError(ArgumentError):
    """A buffer cannot be used where it lies, though a contiguous copy could."""


class MismatchError(Error):
    """Ranks disagree on a call or a setting."""


class RankFailedError(Error):
    """A rank died, stalled or left too early."""


class RevokedError(Error):
    """A rank revoked the communicator, or was interrupted in a blocking call."""


class TimedOutError(Error, TimeoutError):
    """A rank did not join or take part in time."""
