"""Entry point for `python -m spklib`."""

from spklib.cli import main

if __name__ == "__main__":
    main()
