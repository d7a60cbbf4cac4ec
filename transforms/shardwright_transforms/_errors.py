"""The errors a user is meant to read. Each message names the value, the place and the fix."""


class ShardwrightError(Exception):
    """A failure with a message for the user. The command exits with status 1."""


class UsageError(ShardwrightError, ValueError):
    """An option is wrong, whatever the data holds. The command exits with status 2."""


class DataError(ShardwrightError):
    """The input or the stored dataset is not what it has to be."""


class BadInput(DataError):
    """One input cannot be used. A build lists it in `rejects.csv` and goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
