"""The `gridproof` console script."""

import sys

from gridproof import _native


def main() -> int:
    return _native.main(["gridproof", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
