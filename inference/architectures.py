"""The trunks that a bundle can name, and where their ImageNet weights come from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path


class ModelError(Exception):
    """The model cannot be loaded or cannot be trusted. The message says what to do."""


@dataclass(frozen=True)
class Architecture:
    title: str
    repository: str
    revision: str
    sha256: str
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def fetch(self) -> Path:
        """The published weights, from the Hugging Face cache if they are there, and checked either way."""
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(self.repository, "model.safetensors", revision=self.revision))
        except Exception as error:
            raise ModelError(
                f"The {self.title} weights could not be fetched from huggingface.co/{self.repository}: {error}\n"
                "The first start needs that host, or a copy of a Hugging Face cache named by HF_HOME."
            ) from error
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise ModelError(f"{path.resolve()} is not the published {self.title}. Delete it and start again.")
        return path


ARCHITECTURES = {
    "densenet201": Architecture(
        "DenseNet201",
        "timm/densenet201.tv_in1k",
        "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
        "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971",
    ),
    "inception_v3": Architecture(
        "InceptionV3",
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
        mean=(0.5, 0.5, 0.5),
        deviation=(0.5, 0.5, 0.5),
    ),
    "resnet50": Architecture(
        "ResNet50",
        "timm/resnet50.tv_in1k",
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
}
