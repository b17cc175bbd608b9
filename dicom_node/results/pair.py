"""The two objects that answer an image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from dicom_node.analyze.analysis import Analysis
from dicom_node.results.capture import build_capture
from dicom_node.results.drawing import bands, picture_band
from dicom_node.results.form import Filled, encoded
from dicom_node.results.instance import Maker, Reference, new_uid
from dicom_node.results.report import build_report
from inference.ensemble import Ensemble


class Pair:
    def __init__(
        self, image: Analysis, model: Ensemble, device_uid: str, replaces: Mapping[str, Sequence[Reference]]
    ) -> None:
        """Does all that needs no score. Each object names those of its kind that it `replaces`."""
        assert image.identity
        self._plain = picture_band(image.radiograph, None) if image.radiograph else None
        source = Reference.to_source(image.identity)
        self._source = replace(source, series_uid=source.series_uid or new_uid())
        image.identity.stamp(patient := Dataset())
        self._patient, self._model, self._replaces = encoded(patient), model, replaces
        self._maker = Maker(device_uid, (model.bundle.title, *model.parameters))

    def sketch(self) -> Sequence[bytes | np.ndarray]:
        """The capture's file without its panel. Unless the score changes the picture, that piece of it stays."""
        return [] if self._plain is None else self._capture([self._plain]).pieces

    def finished(self, analysis: Analysis) -> Iterator[tuple[str, Filled]]:
        """The capture and then the report, each with its kind."""
        yield "capture", self._capture(bands(analysis, self._model.title, self._plain))
        earlier = self._replaces.get("report", ())
        yield "report", build_report(analysis, self._source, self._patient, self._model, self._maker, earlier)

    def _capture(self, picture: Sequence[np.ndarray]) -> Filled:
        return build_capture(picture, self._source, self._patient, self._maker, self._replaces.get("capture", ()))


def make_pair(analysis: Analysis, model: Ensemble, device_uid: str) -> dict[str, Filled]:
    return dict(Pair(analysis, model, device_uid, {}).finished(analysis))
