"""`python -m mxlite`."""

import sys

from mxlite.cli import main

if __name__ == "__main__":
    sys.exit(main())
