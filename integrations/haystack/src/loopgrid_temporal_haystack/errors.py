class LoopGridError(RuntimeError):
    """The base of this package's errors. No message quotes a tool's input or output."""


class UnavailableError(LoopGridError):
    """The server or Temporal could not be reached, or gave no usable answer. The call can be tried again."""


class InvalidInputError(LoopGridError, ValueError):
    """A setting or an argument is not valid, or is over a limit."""


class RefusedError(LoopGridError):
    """The token is unknown or lacks the role, the decision is unknown, or it does not take this message."""


class UnknownTokenError(RefusedError):
    """The server does not know the token. It may again, once its tokens are mended."""


class EvidenceError(LoopGridError):
    """Some evidence has not reached the server, or was refused."""


class PolicyUnavailableError(LoopGridError):
    """A policy could not reach a verdict. The model is shown this message; any other error's is withheld."""


def describe(error: BaseException) -> str:
    """The text of a foreign error can quote content, so only its class is told."""
    return str(error) if isinstance(error, LoopGridError) else type(error).__name__
