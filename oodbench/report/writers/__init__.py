"""Writes a document as Markdown, HTML, LaTeX, BibTeX or CSV."""
