"""A picture is rendered as its plain twin is, however it is encoded. An ambiguous file gets a reason."""

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from inference.radiograph import Unreadable
from inference.reading import read_radiograph
from inference.reading.dicom_file import read_dataset
from inference.reading.rendering import other_renderings
from tests.support.images import as_bytes, changed, chest, encoded, lut, save, with_values
from tests.support.tools import run

JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless)
LOSSY = (uid.JPEG2000, uid.JPEGLSNearLossless)
PLAIN = (uid.ExplicitVRLittleEndian, uid.RLELossless)
SYNTAXES = [*PLAIN, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless, *JPEG_2000]


def rendered(image, folder):
    return read_radiograph(save(image, folder / "image.dcm")).pixels


def picture(bits, signed=False, side=400, rows=slice(None, None, 8)):
    """Its brightest tenth is at the largest value, and its darkest at the smallest: there lossy coding overshoots."""
    low, high = np.percentile(chest(side), (10, 90))
    values = (((chest(side)[rows] - low) / (high - low)).clip(0, 1) * (2**bits - 1)).round()
    return (values - signed * 2 ** (bits - 1)).astype("i2" if signed else "u2")


def stream_of(values, syntax, precision):
    if syntax == uid.JPEGLosslessSV1:
        return imagecodecs.jpeg8_encode(values.view("u2") & 2**precision - 1, lossless=True, bitspersample=precision)
    if syntax == uid.HTJ2KLossless:
        return imagecodecs.htj2k_encode(values, reversible=True)
    if syntax in JPEG_2000:
        loss = {"level": 60 + 6 * (precision - 12), "reversible": False} if syntax in LOSSY else {"reversible": True}
        return imagecodecs.jpeg2k_encode(values, codecformat="J2K", bitspersample=precision, **loss)
    stream = imagecodecs.jpegls_encode(values.view("u2"), level=2 * (syntax in LOSSY))
    return b"\xff\xd8" + stream[stream.index(b"\xff\xf7") :]


def holding(values, syntax, precision, padding=b""):
    """With a header that agrees with the stream."""
    image = with_values(values, precision)
    if syntax in PLAIN:
        image = encoded(image, syntax)
        image.PixelData += padding * (not syntax.is_compressed)
        return image
    image.add_new("PixelData", "OB", encapsulate([bytes(stream_of(values, syntax, precision)) + padding]))
    image.file_meta.TransferSyntaxUID = syntax
    return image


def decoded_by_others(image, folder):
    path = save(image, folder / "honest.dcm")
    if image.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1:
        assert run("dcmdjpeg", path, path).returncode == 0
    return dcmread(path).pixel_array


def with_text(image, **texts):
    """Decimal strings that pydicom would refuse to write."""
    for keyword, text in texts.items():
        value = text.encode() + b" " * (len(text) % 2)
        image[keyword] = RawDataElement(Tag(keyword), "DS", len(value), value, 0, False, True)
    image.set_original_encoding(False, True, "iso8859")
    return image


def table(descriptor=None, data=None):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", descriptor)
    item.add_new("LUTData", "OW", data)
    return [item]


SPELLINGS = [
    str,
    lambda number: str(number).replace(".", ","),
    lambda number: f" +{number}".replace("+-", "-") + "\0",
    lambda number: f"{number:.7E}".replace(".", ","),
    lambda number: f"{number}\\7",
]
IDLE_TABLES = [
    {},
    {"VOILUTSequence": []},
    {"VOILUTSequence": [Dataset()]},
    {"VOILUTSequence": table()},
    {"VOILUTSequence": table([4096, 0, 12])},
    {"VOILUTSequence": table([4096], bytes(8))},
    {"ModalityLUTSequence": table()},
    {"ModalityLUTSequence": []},
]


@settings(max_examples=100)
@given(
    syntax=st.sampled_from(SYNTAXES),
    bits=st.integers(10, 14),
    understated=st.integers(0, 2),
    spare=st.sampled_from([0, 1, 6]),
    signed=st.booleans(),
    padding=st.sampled_from([b"", bytes(2), bytes(4096), b"\xff" * 800]),
    spelling=st.sampled_from(SPELLINGS),
    tables=st.sampled_from(IDLE_TABLES),
)
def test_picture_is_that_of_its_plain_twin(
    tmp_path, syntax, bits, understated, spare, signed, padding, spelling, tables
):
    """The values have `bits`, the stream has `spare` bits more, and the header says `understated` fewer."""
    signed = signed and syntax != uid.JPEGLSNearLossless  # which the standard does not define for signed values
    has_any_precision = syntax in (uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEG2000, *PLAIN)
    precision = min(16, bits + spare) if has_any_precision else 16
    values = picture(bits, signed)
    if syntax != uid.HTJ2KLossless:  # which neither of the others can read
        theirs = decoded_by_others(holding(values, syntax, precision), tmp_path)
        assert syntax in LOSSY or np.array_equal(theirs, values)
        values_seen = theirs.clip(values.min(), values.max())
    else:
        values_seen = values

    numbers = {"RescaleSlope": 0.5, "RescaleIntercept": -10.5}
    numbers |= {"WindowCenter": (not signed) * 2**bits / 4 - 10.25, "WindowWidth": 2**bits * 0.45 // 1 + 0.5}
    twin = rendered(with_values(values_seen, bits, **numbers), tmp_path)
    assert run("dcm2pnm", "+Wi", 1, "+on", tmp_path / "image.dcm", tmp_path / "theirs.png").returncode == 0
    assert np.abs(twin * 255 - np.asarray(Image.open(tmp_path / "theirs.png"))).max() <= 2

    stated = bits - understated
    image = changed(holding(values, syntax, precision, padding), BitsStored=stated, HighBit=stated - 1, **tables)
    image = with_text(image, **{keyword: spelling(number) for keyword, number in numbers.items()})
    assert np.array_equal(rendered(image, tmp_path), twin)


@pytest.mark.parametrize("syntax", LOSSY, ids=lambda syntax: syntax.keyword)
def test_lossy_overshoot_is_clipped(tmp_path, syntax):
    image = holding(picture(12), syntax, 16 if syntax == uid.JPEGLSNearLossless else 13)
    theirs = decoded_by_others(image, tmp_path)
    assert theirs.max() > 4095
    twin = rendered(with_values(theirs.clip(0, 4095), 12), tmp_path)
    assert np.array_equal(rendered(changed(image, BitsStored=12, HighBit=11), tmp_path), twin)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_overlay_in_a_high_bit_is_no_part_of_the_picture(tmp_path, syntax):
    overlaid = picture(12)
    overlaid[10:40:2, 20:60:3] |= 2**12
    image = changed(holding(overlaid, syntax, 16), BitsStored=12, HighBit=11)
    assert np.array_equal(rendered(image, tmp_path), rendered(with_values(picture(12), 12), tmp_path))


@pytest.mark.parametrize("values_signed", [False, True])
@pytest.mark.parametrize("stream_signed", [False, True])
def test_picture_settles_a_sign_that_header_and_stream_disagree_on(tmp_path, values_signed, stream_signed):
    values = picture(12, values_signed)
    coded = (values.view("i2") << 4) >> 4 if stream_signed else values.view("u2") & 4095
    image = changed(holding(coded, uid.JPEG2000Lossless, 12), PixelRepresentation=int(not stream_signed))
    assert np.array_equal(rendered(image, tmp_path), rendered(with_values(values, 12), tmp_path))


def test_sign_that_nothing_settles_gets_a_reason(tmp_path):
    upper_half = picture(10) + 2048
    with pytest.raises(Unreadable, match="whether the pixels are signed"):
        rendered(changed(holding(upper_half, uid.JPEG2000Lossless, 12), PixelRepresentation=1), tmp_path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_pattern_of_black_beside_white_keeps_the_headers_sign(tmp_path, syntax):
    """Only some of its negative values have their sign extended."""
    image = dcmread(get_testdata_file("mlut_18.dcm"))
    words = np.frombuffer(image.PixelData, "i2").reshape(512, 512)
    other = changed(holding(words, syntax, 16), BitsStored=12, HighBit=11)
    assert np.array_equal(rendered(other, tmp_path), rendered(with_values(image.pixel_array, 12), tmp_path))


def test_large_deep_stream_is_not_clipped_by_the_shortcut(tmp_path):
    values = picture(13, side=2000, rows=slice(800, 1000))
    image = changed(holding(values, uid.JPEG2000Lossless, 13), BitsStored=12, HighBit=11)
    twin = rendered(with_values(values, 13), tmp_path)
    assert np.array_equal(rendered(image, tmp_path), twin)
    others = other_renderings(read_dataset(tmp_path / "image.dcm"))
    assert [np.array_equal(one.pixels, twin) for one in others] == [True, True]


@pytest.mark.parametrize("keyword", ["RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth"])
@pytest.mark.parametrize("text", ["Secret", "NaN", "1e999", "1,024", "1.024,5", "0.5.1"])
def test_number_that_cannot_be_read_gets_a_reason(tmp_path, keyword, text):
    image = with_text(with_values(picture(12), 12, WindowCenter=2048, WindowWidth=4096), **{keyword: text})
    with pytest.raises(Unreadable, match=f"^{keyword} is (not a number|ambiguous: [a-z ]*)$"):
        rendered(image, tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"VOILUTSequence": table([4096, 0, 12])}, "VOILUTSequence is incomplete"),
        ({"VOILUTSequence": table([4096, 0, 12], lut(range(900))[0].LUTData)}, "VOILUTSequence is incomplete"),
        ({"ModalityLUTSequence": table(None, bytes(8192))}, "ModalityLUTSequence is incomplete"),
        ({"RescaleSlope": 0, "RescaleIntercept": 9, "WindowCenter": 9, "WindowWidth": 99}, "RescaleSlope is zero"),
        ({"VOILUTFunction": "GAMMA", "WindowCenter": 9, "WindowWidth": 99}, "VOILUTFunction"),
        ({"PhotometricInterpretation": "MONOCHROME"}, "PhotometricInterpretation"),
    ],
)
def test_no_default_stands_in_for_what_cannot_be_read(tmp_path, tags, cause):
    with pytest.raises(Unreadable, match=cause):
        rendered(with_values(picture(12), 12, **tags), tmp_path)


@pytest.mark.parametrize("wrong", [{"Columns": 399}, {"Columns": 390}, {"Rows": 300}, {"BitsAllocated": 8}])
def test_wrong_size_is_not_taken_for_padding(tmp_path, wrong):
    values = picture(12, rows=slice(None))
    values[-20:] = 0
    with pytest.raises(Unreadable, match="the pixel data has 320,000"):
        rendered(with_values(values, 12, **wrong), tmp_path)


def test_file_without_its_preamble_and_meta_is_read(tmp_path):
    whole = as_bytes(image := with_values(picture(12), 12))
    (bare := tmp_path / "bare").write_bytes(whole[144 + int.from_bytes(whole[140:144], "little") :])
    assert np.array_equal(read_radiograph(bare).pixels, rendered(image, tmp_path))
