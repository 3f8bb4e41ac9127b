"""`python -m caffe_to_keras`."""

import sys

from caffe_to_keras import main

sys.exit(main())
