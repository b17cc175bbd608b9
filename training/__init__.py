"""Builds a model bundle from labelled radiographs, and measures it."""
