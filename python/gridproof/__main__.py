"""The `gridproof` console script."""

import signal
import sys

from gridproof import _native


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        from gridproof._watch import script

        return script.main(sys.argv[2:])
    # Python only notes a signal, and would not act on it until Rust returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main([sys.executable, "-m", "gridproof"], ["gridproof", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
