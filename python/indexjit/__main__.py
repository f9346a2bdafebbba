"""The `indexjit` command."""

import os
import signal
import sys

from indexjit import _core


def main() -> int:
    # As in the executable, Ctrl-C and a closed pipe end the command at once and quietly.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_command([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
