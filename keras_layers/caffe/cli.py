"""The `caffe-to-keras` command, under the name that it has in this package."""

import sys

from caffe_to_keras import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
