"""The package's one exception."""


class EvidenceError(ValueError):
    """Evidence cannot be read, written or used as asked. The message gives cause and remedy."""
