"""Finds, downloads and reads a source of samples. Nothing is decoded here."""
