"""Runs the comparison with other libraries: python -m asv_benchmarks.compare."""

from .report import main

if __name__ == "__main__":
    main()
