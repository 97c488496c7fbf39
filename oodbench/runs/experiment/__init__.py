"""Builds a protocol's rows and backbones from plugins."""
