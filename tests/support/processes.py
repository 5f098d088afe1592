"""Runs Python in a fresh process, away from the checkout's unbuilt package."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

# A script that runs here can import the helpers, and no folder of tests hides a package.
SUPPORT = Path(__file__).resolve().parent
TESTS = SUPPORT.parent


def run_python(*arguments, check=True, cwd=SUPPORT, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert not check or done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def run_script(script, **options):
    """What the script prints. It starts with NumPy and fastnorm imported."""
    start = "import os, numpy as np, fastnorm\n"
    return run_python("-c", start + textwrap.dedent(script), **options).stdout.strip()
