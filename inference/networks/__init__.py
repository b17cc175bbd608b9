"""The Keras definitions. Importing this package imports Keras, which a node serving on a CPU never does."""
