#!/usr/bin/env python
"""The same program as `kaireon`."""

from kaireon.cli import main

if __name__ == "__main__":
    main()
