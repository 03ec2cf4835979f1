"""Bursts, near-duplicates and re-saved copies, among drawn pedestrians."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from mindreid import evaluate
from mindreid.config.data import DataConfig
from mindreid.data import hashing
from mindreid.data.formats import read_dataset
from mindreid.data.splits import split_dataset
from mindreid.errors import UserError
from mindreid.evaluation.data_check import check_dataset
from mindreid.retrieval.features import Features
from mindreid.retrieval.scoring import score
from mindreid.storage.exported import ExportedModel, Signature
from mindreid.storage.model import SavedModel
from mindreid.training.job import prepare_job
from tests.support import real_data, run_python, succeeded, tiny_config

RESAVED = {
    "bmp": lambda image, path: image.save(path, "BMP"),
    "jpeg": lambda image, path: image.save(path, "JPEG", quality=60),
    "webp": lambda image, path: image.save(path, "WEBP"),
    "heic": lambda image, path: image.save(path, "HEIF"),
    "smaller": lambda image, path: image.resize((48, 96)).save(path, "PNG"),
    "larger": lambda image, path: image.resize((300, 600)).save(path, "JPEG"),
    "grey": lambda image, path: image.convert("L").save(path, "PNG"),
    "on its side": lambda image, path: image.rotate(90, expand=True).save(
        path, "PNG", exif=tags(Orientation=6)
    ),
}


def tags(DateTimeOriginal=None, **others):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in others.items()})
    if DateTimeOriginal:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = DateTimeOriginal
    return exif


@pytest.fixture(scope="module")
def photos(pedestrians):
    """All unlike each other."""
    return [Image.open(path).convert("RGB") for path in sorted(pedestrians.glob("*/*.jpg"))]


def save(image, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name, **options)


def next_frame(image, frame):
    noise = np.random.default_rng(frame).normal(2 * frame, 3, (image.height, image.width, 3))
    return Image.fromarray((np.roll(image, frame, 1) + noise).clip(0, 255).astype(np.uint8))


def inspected(source="d", **settings):
    data = DataConfig(**settings)
    return check_dataset(split_dataset(read_dataset(Path(source), data), data), data, survey=True)


def groups(check):
    found = {}
    for sample in check.eval_set.dataset.query:
        found.setdefault(sample.sequence, []).append(Path(sample.path).stem)
    return sorted(names for sequence, names in found.items() if sequence)


@pytest.mark.parametrize("sign", ["time", "look"])
def test_three_frames_a_sighting_score_as_one_does(photos, sign):
    """The features know the sighting, and nothing of the individual."""
    for who, day, frame in np.ndindex(6, 3, 3):
        name = f"d/test/{who}/{day}{frame}.jpg"
        if sign == "time":
            save(photos[9 * who + 3 * day + frame], name, exif=tags(f"2024:05:1{day} 10:0{who}:0{frame}"))
        else:
            save(next_frame(photos[3 * who + day], frame), name, quality=90)
    save(photos[-1], "d/train/other/0.jpg")
    sightings = np.random.default_rng(0).normal(size=(18, 32))

    def rank1(check, frames):
        return score(Features(check.eval_set.split, sightings.repeat(frames, 0), None)).scores.rank1

    grouped = inspected()
    assert (grouped.faults, grouped.grouped) == ([], 54)
    assert "Grouped 54 images into 18 sequences" in grouped.notes[0]
    assert rank1(inspected(burst_seconds=0, near_duplicates=False), 3) == 1
    for path in Path("d").glob("test/*/?[12].jpg"):
        path.unlink()
    assert rank1(grouped, 3) == pytest.approx(rank1(inspected(), 1))
    assert rank1(grouped, 3) < 0.4


def test_the_command_says_how_many_were_grouped(photos):
    for who, shot in np.ndindex(8, 3):
        save(next_frame(photos[2 * who + shot // 2], shot), f"d/{who}/{shot}.png")
    printed = succeeded(run_python("-m", "mindreid", "data", "--data_dir", "d", "--json", "o.json")).stdout
    assert "Grouped 16 images into 8 sequences" in printed
    assert json.loads(Path("o.json").read_text())["grouped"] == 16


def test_which_times_make_a_burst(photos):
    shots = {
        "a": ("x,gate,", tags("2024:05:01 23:59:30")),
        "b": ("x,gate,", tags("2024:05:02 00:00:20")),
        "c": ("x,gate,walk", tags(DateTime="2024-05-02T00:01:10")),  # by way of b
        "d": ("x,gate,walk", tags()),  # by way of c's own sequence
        "later": ("x,gate,", tags("2024:05:02 00:03:00")),
        "other camera": ("x,barn,", tags("2024:05:02 00:00:20")),
        "other individual": ("y,gate,", tags("2024:05:02 00:00:20")),
        "edited": ("x,gate,", tags(DateTime="2024:05:02 00:00:21", Software="An editor")),
        "unset": ("x,gate,", tags("0000:00:00 00:00:00")),
        "unset too": ("x,gate,", tags("0000:00:00 00:00:00")),
        "blank": ("x,gate,", tags("    :  :     :  :  ")),
    }
    for (name, (_, exif)), photo in zip(shots.items(), photos, strict=False):
        photo.save(f"{name}.jpg", exif=exif)
    rows = [f"{name}.jpg,{labels},test" for name, (labels, _) in shots.items()]
    Path("m.csv").write_text("\n".join(["path,identity,camera,sequence,split", *rows]))
    assert groups(inspected("m.csv")) == [["a", "b", "c", "d"]]


def test_two_cameras_share_a_sequence_only_by_a_copy(photos):
    for name, image in {
        "a.png": photos[0],
        "copy.jpg": photos[0],
        "alike.png": next_frame(photos[0], 3),
    }.items():
        image.save(name)
    rows = ["a.png,x,gate,test", "copy.jpg,x,barn,test", "alike.png,x,field,test"]
    Path("m.csv").write_text("\n".join(["path,identity,camera,split", *rows]))
    assert groups(inspected("m.csv")) == [["a", "copy"]]


def test_a_stopped_clock_makes_no_burst(photos):
    for number, photo in enumerate(photos[:40]):
        save(photo, f"d/{number // 5}/{number}.jpg", exif=tags("2000:01:01 00:00:00"))
    check = inspected()
    assert (check.faults, check.grouped) == ([], 0)


def test_a_burst_does_not_cross_a_split(photos):
    for who in range(2):
        for number, side in enumerate(["train", "test", "test"]):
            save(
                photos[3 * who + number],
                f"d/{side}/{who}/{number}.jpg",
                exif=tags(f"2024:05:1{number} 10:00:00"),
            )
    save(next_frame(photos[0], 2), "d/test/0/alike.png")
    check = inspected()
    assert (check.faults, len(check.eval_set.query)) == ([], 4)
    assert "the same burst: 1 (test/0/alike.png)" in check.eval_set.caveats[0]
    save(photos[9], "d/test/1/soon.jpg", exif=tags("2024:05:10 10:00:02"))
    (fault,) = inspected().faults
    assert fault.startswith("train/1/0.jpg in training and test/1/soon.jpg in test were taken moments apart")


@pytest.fixture
def herd(photos):
    for number, photo in enumerate(photos[:16]):
        save(photo, f"d/{'train' if number < 12 else 'test'}/{number // 2}/{number}.png")


@pytest.mark.parametrize("way", RESAVED)
def test_a_picture_saved_again_is_a_leak_in_the_data_and_against_the_model(photos, herd, way):
    job = prepare_job(tiny_config(), [Path("d")], Path("run"))
    job.check_data()
    SavedModel(
        {}, job.config, job.identities, 1, job.seen.image_hashes, None, job.seen.perceptual_hashes
    ).save(Path("model"))
    RESAVED[way](photos[3], "d/test/7/copy.png")
    (fault,) = inspected().faults
    assert fault == "train/1/3.png in training and test/7/copy.png in test are the same image, saved again."
    assert not inspected(near_duplicates=False).faults
    for _ in ("with the training images at hand", "and without"):
        with pytest.raises(UserError, match=r"trained on 1 of the images to be scored: test/7/copy\.png"):
            evaluate("model", "d")
        shutil.rmtree("d/train", ignore_errors=True)
    with pytest.raises(UserError, match=r"model\.pretrained trained on 1 of"):
        for number in range(20, 28):
            save(photos[number], f"d/train/{number // 2}/{number}.png")
        prepare_job(tiny_config("model.pretrained=model"), [Path("d")], Path("next")).check_data()


def test_a_box_is_a_copy_of_its_saved_crop_and_not_of_its_neighbour(photos):
    Image.fromarray(np.hstack(photos[:2])).save("frame.png")
    photos[0].save("crop.jpg")
    rows = ["frame.png,a,train,0,0,64,128", "frame.png,b,test,64,0,64,128", "crop.jpg,c,test,,,,"]
    Path("m.csv").write_text("\n".join(["path,identity,split,x,y,w,h", *rows]))
    assert [fault for fault in inspected("m.csv").faults if "same image" in fault] == [
        "frame.png in training and crop.jpg in test are the same image, saved again."
    ]


def test_small_animals_before_one_fixed_camera_are_no_leak(photos):
    for number in range(16):
        scene = photos[0].resize((256, 256))
        scene.paste(photos[number + 1].resize((20, 20)), (14 * number, 200 - 9 * number))
        save(scene, f"d/{number // 2}/{number}.jpg")
    assert not [fault for fault in inspected().faults if "same image" in fault]


def test_blank_and_merely_similar_images_are_left_alone(pedestrians):
    for who, shot in np.ndindex(8, 4):
        pattern = np.random.default_rng(who).integers(30, 225, (8, 4, 3)).repeat(8, 0).repeat(8, 1)
        grain = np.random.default_rng([who, shot]).integers(-25, 25, pattern.shape)
        save(Image.fromarray((pattern + grain).astype(np.uint8)), f"d/{who}/{shot}.png")
        save(Image.new("RGB", (32, 64), (who, shot, 0)), f"d/{who}/dark{shot}.png")
    for check in (inspected(), inspected(pedestrians)):
        assert (check.faults, check.grouped) == ([], 0)


def test_omniglot_has_no_leak_and_few_near_duplicates():
    shutil.unpack_archive(real_data("omniglot/images_background_small1.zip"))
    check = inspected("images_background_small1", folders="identity/identity")
    assert (check.faults, check.grouped < 0.02 * 2720) == ([], True)


def test_a_published_split_keeps_its_protocol(photos, herd):
    save(next_frame(photos[12], 1), "d/test/6/next.png")
    photos[0].save("d/test/7/copy.jpg")
    dataset = read_dataset(Path("d"), DataConfig())
    assert len(check_dataset(dataset, DataConfig()).faults) == 1
    published = check_dataset(replace(dataset, published=True), DataConfig())
    assert (published.faults, published.grouped, groups(published)) == ([], 0, [])


def test_the_search_by_sorting_finds_what_comparing_every_pair_does():
    rng = np.random.default_rng(0)
    known, wanted = rng.integers(0, 256, (2, 20_000, hashing.HASH_BYTES), np.uint8)
    wanted[:500] = known[1000:1500] ^ np.packbits(rng.random((500, 256)) < 20 / 256, axis=1)
    found = hashing.nearest(wanted, known, 64)
    assert set(found) <= {(row, 1000 + row) for row in range(500)}
    assert len(found) >= 495


def test_the_hash_that_models_store_does_not_change():
    thumbnail = (np.arange(256) ** 2 % 251).astype(np.uint8).reshape(1, 16, 16)
    assert hashing.hash_thumbnails(thumbnail).tobytes().hex()[:16] == "6c4339b85e4f5615"


def test_an_export_carries_the_hashes(herd):
    job = prepare_job(tiny_config(), [Path("d")], Path("run"))
    card = SavedModel(
        {}, job.config, job.identities, 1, job.seen.image_hashes, None, job.seen.perceptual_hashes
    ).card
    ExportedModel(Path("m.onnx"), card.for_export(), Signature("ONNX", "uint8_nhwc", None, 8)).write(b"")
    stored = ExportedModel.read(Path("m.onnx")).card.perceptual_hashes
    assert (stored.shape, stored.tolist()) == ((12, 32), job.seen.perceptual_hashes.tolist())
