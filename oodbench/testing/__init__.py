"""The conformance check, for `oodbench check` and for a plugin's own tests."""

from oodbench.testing.checks import Finding, assert_conforms, check

__all__ = ["Finding", "assert_conforms", "check"]
