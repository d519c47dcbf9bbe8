"""What the loaders raise."""

from pathlib import Path


class LoadError(ValueError):
    """A file cannot be loaded. The message has its path, the line where known, and the remedy."""

    def __init__(self, path: Path, problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path = path
        self.problem = problem
        self.line = line

    def __str__(self) -> str:
        place = f"{self.path}, line {self.line}" if self.line else str(self.path)
        return f"{place}: {self.problem}"


class SkillError(LoadError):
    """A skill or its evals cannot be loaded."""
