"""A member as it is tuned: trunks and head in one network. Only Keras is used, so any of its back ends can run it."""

from collections.abc import Sequence

import keras
from keras import layers, ops

from inference.bundle import DenseTop
from inference.networks.tops import dense_top


def tunable(
    trunks: Sequence[keras.Model], top: DenseTop, findings: int, share: float, augment: bool
) -> tuple[keras.Model, keras.Model]:
    """The whole network, and its head. The last `share` of each trunk's layers learns."""
    x = picture = keras.Input(trunks[0].input_shape[1:])
    if augment:
        for change in (
            layers.RandomFlip("horizontal"),
            layers.RandomRotation(0.015, "constant"),
            layers.RandomZoom((-0.12, 0.08), fill_mode="constant"),
            layers.RandomTranslation(0.05, 0.05, "constant"),
        ):
            # Keras marks the warps as unfit for XLA, which on JAX would leave the whole training step uncompiled.
            change.supports_jit |= keras.backend.backend() == "jax"
            x = change(x)
    for trunk in trunks:
        weighted = [layer for layer in trunk.layers[-1].layers if layer.weights]
        for index, layer in enumerate(weighted):
            # Batch statistics stay ImageNet's: small batches of radiographs would wreck them.
            learns = index >= (1 - share) * len(weighted)
            layer.trainable = learns and not isinstance(layer, layers.BatchNormalization)
    pooled = ops.concatenate([layers.GlobalAveragePooling2D()(trunk(x)) for trunk in trunks], axis=-1)
    head = dense_top(top, pooled.shape[-1], findings)
    return keras.Model(picture, head(pooled)), head
