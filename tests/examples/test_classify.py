"""docs/examples/classify.py, on a real photo and on bad input."""

import classify
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import ExifTags, Image
from pretrained import Model

import mxlite as mx
from tests.processes import output_of, run_python

SCRIPT = "docs/examples/classify.py"
PHOTO = get_sample_data("grace_hopper.jpg", asfileobj=False)
# What the transformers library gives for it.
TOP_FIVE = {652: 0.3785, 439: 0.1138, 457: 0.0998, 834: 0.0969, 400: 0.0607}


@pytest.fixture(scope="module")
def folder(download):
    return download(classify.MODEL, "config.json", "preprocessor_config.json", "model.safetensors")


@pytest.fixture(scope="module")
def arguments(folder):
    model = Model(classify.MODEL, folder)
    return classify.preprocess(classify.read_photo(PHOTO), model.settings("preprocessor_config.json")), model.weights()


@pytest.mark.parametrize("is_local", [False, True])
def test_it_names_the_photo(folder, is_local):
    process = run_python(SCRIPT, PHOTO, *(["--weights", folder, "--profile"] * is_local))
    assert process.returncode == 0, process.stderr
    top_five, _, profile = process.stdout.partition("\n\n")
    assert len(top_five.splitlines()) == 5
    assert top_five.splitlines()[0].endswith("%  military uniform")
    assert ("Convolution" in profile) == is_local


@pytest.mark.parametrize("backend", mx.available_backends())
def test_it_matches_the_reference_implementation(arguments, backend):
    with mx.backend(backend):
        (probabilities,) = classify.resnet50(*arguments).asnumpy()
    np.testing.assert_allclose(probabilities[list(TOP_FIVE)], list(TOP_FIVE.values()), atol=2e-3)


@pytest.mark.skipif("onednn" not in mx.available_backends(), reason="this build has no oneDNN")
def test_a_warm_run_has_no_fallback_repack_or_inner_reorder(arguments):
    with mx.backend("auto"):
        classify.resnet50(*arguments).wait_to_read()
        with mx.profile() as profile:
            classify.resnet50(*arguments)
    events = profile.events
    assert sum(event.op.count("Convolution") for event in events) == 53
    assert [event for event in events if event.is_fallback or event.repacks] == []
    last_pooling = max(place for place, event in enumerate(events) if "Pooling" in event.op)
    assert [event for event in events[1 : last_pooling + 1] if event.reorders] == []


def deep(dtype, white):
    return lambda photo: Image.fromarray((np.asarray(photo.convert("L")) / 255 * white).astype(dtype))


@pytest.mark.parametrize(
    ("filename", "convert", "colours"),
    [
        ("grey.png", lambda photo: photo.convert("L"), "L"),
        ("grey_alpha.png", lambda photo: photo.convert("LA"), "L"),
        ("alpha.png", lambda photo: photo.convert("RGBA"), "RGB"),
        ("palette.gif", lambda photo: photo.quantize(), "RGB"),
        ("cmyk.jpg", lambda photo: photo.convert("CMYK"), "RGB"),
        ("16_bit.png", deep(np.uint16, 65535), "L"),
        ("16_bit.pgm", deep(np.uint16, 65535), "L"),
        ("big_endian.tiff", deep(">u2", 65535), "L"),
        ("float.tiff", deep(np.float32, 1), "L"),
    ],
)
def test_every_kind_of_photo_looks_the_same(tmp_path, filename, convert, colours):
    photo = classify.read_photo(PHOTO)
    convert(photo).save(tmp_path / filename)
    found = np.asarray(classify.read_photo(tmp_path / filename), float)
    assert np.abs(found - np.asarray(photo.convert(colours).convert("RGB"))).mean() < 4


def test_a_photo_is_turned_upright(tmp_path):
    photo, exif = classify.read_photo(PHOTO), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(classify.read_photo(tmp_path / "turned.png"), photo)


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert classify.read_photo(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("size", [(1, 1), (20000, 1), (3, 500)])
def test_a_photo_of_any_proportions(size):
    settings = {"size": 224, "crop_pct": 0.875, "resample": 3, "image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    image = classify.preprocess(Image.new("RGB", size, "white"), settings)
    np.testing.assert_allclose(image.asnumpy(), np.ones((1, 3, 224, 224)), rtol=1e-6)


@pytest.mark.parametrize(
    ("length", "message"), [(None, "No such file"), (0, "is not an image"), (20_000, "truncated")], ids=str
)
def test_a_bad_photo_is_named(tmp_path, length, message):
    path = tmp_path / "photo.jpg"
    if length is not None:
        with open(PHOTO, "rb") as whole:
            path.write_bytes(whole.read(length))
    with pytest.raises(SystemExit, match=f"photo.jpg.*{message}"):
        classify.read_photo(path)


def test_a_bad_folder_of_weights_is_named(tmp_path):
    model = Model(classify.MODEL, tmp_path)
    with pytest.raises(SystemExit, match=r"has no model\.safetensors"):
        model.weights()
    (tmp_path / "model.safetensors").write_text("<html>Not found</html>")
    with pytest.raises(SystemExit, match=r"model\.safetensors: .* an HTML"):
        model.weights()


@pytest.mark.parametrize(
    ("script", "module"), [("classify", "PIL"), ("classify", "huggingface_hub"), ("embed", "tokenizers")]
)
def test_a_missing_extra_is_named(script, module):
    code = f"""
        import sys
        sys.path.insert(0, "docs/examples")
        sys.modules[{module!r}] = None
        try:
            import {script}
        except SystemExit as exit:
            print(exit)
    """
    message = output_of(code)
    assert module in message and "pip install '.[examples]'" in message
