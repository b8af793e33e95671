"""Starts the command that a wheel's script is named after."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(
        signal.SIGPIPE, signal.SIG_DFL
    )  # Python ignores it, which a command would inherit
    command = Path(__file__).with_name("bin") / Path(sys.argv[0]).name
    os.execv(command, [command.name, *sys.argv[1:]])
