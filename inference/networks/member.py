"""A member's frozen half: the prepared picture in, a grid of ImageNet features out."""

import keras
import numpy as np
from keras import layers
from safetensors.numpy import load_file

from inference.architectures import ARCHITECTURES
from inference.networks.trunks import load_published, trunk

STRIDE = 16


def feature_extractor(name: str, size: int, pretrained: bool = True) -> keras.Model:
    architecture = ARCHITECTURES[name]
    network = trunk(name, size)
    if pretrained:
        load_published(network, load_file(architecture.fetch()))
    network.trainable = False

    picture = keras.Input((size, size, 1))
    to_rgb = layers.Conv2D(3, 1, trainable=False)
    grid = network(to_rgb(picture))
    deviation = np.array(architecture.deviation)
    to_rgb.set_weights([1 / deviation.reshape(1, 1, 1, 3), -np.array(architecture.mean) / deviation])
    return keras.Model(picture, grid, name=f"{name}_features")
