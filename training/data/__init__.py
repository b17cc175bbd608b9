"""From manifests to features: reading, checking, splitting, augmenting and caching."""
