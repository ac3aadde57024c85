"""The logger that suites write to. chainjig itself reports through pytest."""

import logging

logger = logging.getLogger("gltest")
