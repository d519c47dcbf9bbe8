"""The published everything server of MCP, behind a tap that notes all that passes.

As a program, it takes the file for the notes and then the server's command.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

PACKAGE, VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"
_NO_DEPENDENCY_AFTER = "2027-01-02"


def installed():
    """The server's script. npm installs it once, into the user's cache."""
    import platformdirs
    from filelock import FileLock

    folder = platformdirs.user_cache_path("aitest-tests", appauthor=False) / f"everything-{VERSION}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as download:
                prefix = Path(download, "prefix")
                quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
                pinned = [f"{PACKAGE}@{VERSION}", f"--before={_NO_DEPENDENCY_AFTER}"]
                npm = shutil.which("npm") or "npm"
                subprocess.run([npm, "install", "--prefix", prefix, *pinned, *quiet], check=True)
                prefix.rename(folder)
    return folder / "node_modules" / PACKAGE / "dist" / "index.js"


def everything(notes):
    """The server's entry for `mcp_servers`."""
    arguments = ["-S", __file__, notes, shutil.which("node"), installed()]
    return {"command": sys.executable, "args": list(map(str, arguments))}


def tapped(notes, sender):
    """The messages of the `client` or of the `server`."""
    lines = (line.partition(b" ") for line in Path(notes).read_bytes().splitlines())
    return [json.loads(message) for who, _, message in lines if who.decode() == sender]


def _pass_on(sender, source, target, notes):
    for line in source:
        notes.write(sender + b" " + line)
        target.write(line)
        target.flush()
    target.close()


if __name__ == "__main__":
    # Its tool `get-env` returns every variable, and none of this machine's may reach the evidence.
    variables = {"PLACE": "a test", "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen(sys.argv[2:], env=variables, **pipes)
    with Path(sys.argv[1]).open("ab", buffering=0) as file:
        requests = (b"client", sys.stdin.buffer, server.stdin, file)
        threading.Thread(target=_pass_on, args=requests, daemon=True).start()
        _pass_on(b"server", server.stdout, sys.stdout.buffer, file)
    os._exit(server.wait())
