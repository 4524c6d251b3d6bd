"""One try at a test, from JUnit XML or from the pytest plugin, and which exceptions make it an error."""

from collections.abc import Iterable
from dataclasses import dataclass

from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.result_table import check

# From the standard libraries of Python, Java and Node, common HTTP clients, and the model vendors' SDKs.
_EXCEPTIONS = {
    ErrorKind.TIMEOUT: "TimeoutError APITimeoutError TimeoutException ReadTimeout ConnectTimeout "
    "WriteTimeout PoolTimeout ReadTimeoutError ConnectTimeoutError DeadlineExceeded SocketTimeoutException "
    "ETIMEDOUT",
    ErrorKind.CONNECTION: "ConnectionError ConnectionRefusedError ConnectionResetError "
    "ConnectionAbortedError BrokenPipeError RemoteDisconnected gaierror APIConnectionError ConnectError "
    "NetworkError RemoteProtocolError ProxyError ClientConnectionError ClientConnectorError "
    "ServerDisconnectedError EndpointConnectionError NewConnectionError MaxRetryError ConnectException "
    "UnknownHostException SocketException ECONNREFUSED ECONNRESET ENOTFOUND EAI_AGAIN",
    ErrorKind.RATE_LIMIT: "RateLimitError ResourceExhausted TooManyRequests ThrottlingException",
    ErrorKind.SERVER: "InternalServerError OverloadedError ServiceUnavailable ServiceUnavailableError "
    "BadGatewayError ServerError",
    ErrorKind.REJECTED: "AuthenticationError PermissionDeniedError",
}
_KINDS = {name: kind for kind, names in _EXCEPTIONS.items() for name in names.split()}


@dataclass
class ReportedTest:
    """One try at one test."""

    case: str
    family: str
    outcome: Outcome
    seconds: float
    trace: Trace
    error: ErrorKind = ErrorKind.NONE
    expected_failure: bool = False  # pytest's xfail: a fail that counts only if the test passes elsewhere
    marked_xfail: bool = False
    file: str = ""

    def fail_as_expected(self, reason: str = "") -> None:
        self.outcome, self.expected_failure = Outcome.SEV3, True
        self.trace.checks = [check("test", False, f"failed, as its xfail mark expects\n\n{reason}".strip())]


def exception_kind(names: Iterable[str]) -> ErrorKind:
    """Return the error that an exception, given by its class and bases, stands for; NONE if it is a fail."""
    return next((_KINDS[name] for name in names if name in _KINDS), ErrorKind.NONE)
