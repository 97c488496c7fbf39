"""Labelled parts as samples, and which images show the same part."""
