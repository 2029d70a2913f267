"""The `moonfuse` command, which comes with the package."""

import os
import signal
import sys

from ._library import FOLDER


def main() -> None:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and so by what it becomes
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(FOLDER / "moonfuse" / "moonfuse", ["moonfuse", *sys.argv[1:]])


if __name__ == "__main__":
    main()
