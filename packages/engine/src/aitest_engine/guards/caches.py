"""What developer tools need in a shell that can neither write at home nor read credentials."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path

from aitest_engine.guards.credential_stores import npmrc_without_login

_CACHES = {
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "CCACHE_DIR": "ccache",
    "COMPOSER_CACHE_DIR": "composer",
    "DENO_DIR": "deno",
    "DOTNET_CLI_HOME": "dotnet",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_HTTP_CACHE_PATH": "nuget-http",
    "NUGET_PACKAGES": "nuget",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "pypoetry",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "XDG_CACHE_HOME": "",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "npm_config_cache": "npm",
}
# For a folder that has moved: where it usually is, and what in it is no cache and is still needed.
_STILL_NEEDED = {
    "CARGO_HOME": (".cargo", "config", "config.toml"),
    "GRADLE_USER_HOME": (".gradle", "gradle.properties", "init.d", "init.gradle"),
    "XDG_CACHE_HOME": (".cache", "Cypress", "huggingface", "ms-playwright", "puppeteer", "torch"),
}


def tool_variables(
    folder: Path, temporary: Path, variables: Mapping[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """Make the run's own caches in `folder`. What the user has `given` stays as it is."""
    home = Path(variables.get("HOME") or Path.home())
    folder.mkdir(exist_ok=True)
    ours = {name: str(folder / place) for name, place in _CACHES.items()}
    for name, (usual, *needed) in _STILL_NEEDED.items():
        _link_all(Path(variables.get(name) or home / usual), needed, Path(ours[name]))
    if (npmrc := npmrc_without_login(home)) is not None:
        (folder / "npmrc").write_bytes(npmrc)
        if "NPM_CONFIG_USERCONFIG" not in map(str.upper, variables):
            ours["npm_config_userconfig"] = str(folder / "npmrc")
    additions = {
        # Java takes no notice of TMPDIR.
        "JAVA_TOOL_OPTIONS": f'"-Djava.io.tmpdir={temporary}" "-Dmaven.repo.local={folder}/maven"',
        # The user's keys are hidden, so git would fail where their settings tell it to sign.
        "GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false' 'tag.gpgsign=false'",
    }
    ours |= {name: f"{variables.get(name, '')} {more}".lstrip() for name, more in additions.items()}
    if "NPM_CONFIG_CACHE" in variables:  # npm reads either spelling.
        ours["NPM_CONFIG_CACHE"] = ours["npm_config_cache"]
    taken = {name.upper() for name in given}
    return {name: value for name, value in ours.items() if name.upper() not in taken}


def _link_all(source: Path, names: list[str], target: Path) -> None:
    target.mkdir(exist_ok=True)
    for name in names:
        with contextlib.suppress(OSError):  # Such as on Windows, where few may make links.
            (target / name).symlink_to((source / name).resolve(strict=True))
