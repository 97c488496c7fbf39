"""Vectors as a kind of sample: embeddings, logits and the rows of tables."""
