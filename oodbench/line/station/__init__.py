"""Runs a bundle at an inspection station: on files, on a watched folder, or over HTTP."""
