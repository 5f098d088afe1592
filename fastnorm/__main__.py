"""Makes `python -m fastnorm` run the `fastnorm` command."""

from fastnorm._bench.command import main

if __name__ == "__main__":
    main()
