"""`python -m dicombar`."""

from dicombar.cli import main

if __name__ == "__main__":
    main()
