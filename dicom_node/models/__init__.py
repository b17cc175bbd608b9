"""Which model serves, and how one is carried, compared, promoted and rolled back."""
