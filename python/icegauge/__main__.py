"""`python -m icegauge` is the command, for where the installer's folder of scripts is not on the path."""

import os
import sys

from ._process import binary

if __name__ == "__main__":
    os.execvp(binary(), ["icegauge", *sys.argv[1:]])
