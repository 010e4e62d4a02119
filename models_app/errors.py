"""The one kind of error that users see, whichever way they came in."""


class KaireonError(Exception):
    """A refusal: `message` names the cause and the remedy, `code` is for programs."""

    status = 400

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Invalid(KaireonError):
    def __init__(self, message: str, code: str = "invalid_request") -> None:
        super().__init__(code, message)


class Unauthenticated(KaireonError):
    status = 401


class Forbidden(KaireonError):
    status = 403


class NotFound(KaireonError):
    status = 404


class Conflict(KaireonError):
    status = 409


class TooLarge(KaireonError):
    status = 413


class Unavailable(KaireonError):
    status = 503
