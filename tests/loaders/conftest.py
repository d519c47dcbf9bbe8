import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes files, given as text, bytes or JSON values, and returns the folder that holds them."""

    def write(files, folder="project"):
        root = tmp_path / folder
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return root

    return write


@pytest.fixture
def md():
    """Makes Markdown with these lines as its front matter."""

    def md(*lines, body="Do it well."):
        return "\n".join(("---", *lines, "---", body, ""))

    return md
