"""The well-known places in which a user's credentials are kept."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from aitest_engine.folders import real

_IN_HOME = (
    ".aws",
    ".azure",
    ".boto",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".copilot/config.json",
    ".copilot/mcp-config.json",
    ".copilot/mcp-oauth-config",
    ".databrickscfg",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "_netrc",
)
_IN_SETTINGS = (
    "chromium",
    "containers/auth.json",
    "doctl",
    "gcloud",
    "gh",
    "git/credentials",
    "GitHub CLI",
    "github-copilot",
    "glab-cli",
    "google-chrome",
    "hub",
    "op",
    "rclone",
    "sops",
)
_MOVED_BY = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "AZURE_FEDERATED_TOKEN_FILE",
    "CLOUDSDK_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
)
_NPM_LOGIN = re.compile(rb"(?m)^[^=\n]*_(auth|authToken|password)[ \t]*=.*\n?")


def credential_stores(parent: Mapping[str, str], given: Mapping[str, str]) -> set[Path]:
    """Those that exist, resolved. One whose variable the user has `given` is the agent's."""
    homes = set(map(real, set(_homes(parent, given))))
    settings = {each.get(n) for each in (parent, given) for n in ("XDG_CONFIG_HOME", "APPDATA")}
    found = [f"{home}/{name}" for home in homes for name in _IN_HOME]
    for folder in (*(home / ".config" for home in homes), *filter(None, settings)):
        found += (f"{folder}/{name}" for name in _IN_SETTINGS)
    for name in set(_MOVED_BY) - set(given):
        found += filter(os.path.isabs, parent.get(name, "").split(os.pathsep))
    found += (f"{home}/.npmrc" for home in homes if npmrc_without_login(home) is not None)
    found = [path for path in found if os.access(path, os.F_OK)]
    # Not a device: a store is often switched off by pointing it to /dev/null.
    stores = {real(path) for path in found if os.path.isfile(path) or os.path.isdir(path)}
    stores |= {real(link) for store in stores for link in _linked_files(store)}
    return {store for store in stores if not any(home.is_relative_to(store) for home in homes)}


def npmrc_without_login(home: Path) -> bytes | None:
    """The rest of npm's settings, such as its registry. None if the file holds no login."""
    try:
        rest, logins = _NPM_LOGIN.subn(b"", (home / ".npmrc").read_bytes())
    except OSError:
        return None
    return rest if logins else None


def _homes(*environments: Mapping[str, str]) -> Iterator[str]:
    for variables in environments:
        yield from filter(None, map(variables.get, ("HOME", "USERPROFILE")))
    if sys.platform != "win32":  # ssh goes by the account, whatever HOME says.
        import pwd

        with contextlib.suppress(KeyError):
            yield pwd.getpwuid(os.getuid()).pw_dir


def _linked_files(store: Path) -> list[str]:
    """Those who keep their dotfiles in a repository link each file into its place."""
    try:
        with os.scandir(store) as entries:
            return [entry.path for entry in entries if entry.is_symlink() and entry.is_file()]
    except OSError:
        return []
