"""What each release stored, written without the product's help. A generator never changes."""
