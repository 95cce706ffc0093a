"""Sentence embeddings that know affect, and short discrete codes, learned online from dialogue."""
