import os

pytest_plugins = ["pytester"]

# No test may leave this machine or use its owner's login.
os.environ.update(
    COPILOT_OFFLINE="true", COPILOT_AUTO_UPDATE="false", COPILOT_SKIP_CLI_DOWNLOAD="1"
)
for name in ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"):
    os.environ.pop(name, None)
