"""Everything in a bundle that is learned."""
