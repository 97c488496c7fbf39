"""Gathers the data and the pictures of report.html, and of a site of such pages."""
