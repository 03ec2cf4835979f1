"""Manifests as other tools write them."""

import csv
import json

import pytest
from openpyxl import Workbook
from PIL import Image

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, identities_of
from mindreid.data.splits import scored_part, split_dataset
from mindreid.errors import UserError
from mindreid.evaluation.data_check import check_dataset
from tests.support import make_tree, run_python

BOX = (90, 20, 32, 64)


def read(folder, header, *rows, **keys):
    with (folder / "m.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return read_dataset(folder / "m.csv", DataConfig(**keys))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("bbox", ["[90, 20, 32, 64]"]),
        ("BBox", ["(90.2,20,32,64)"]),
        ("bounding box", ["[90. 20. 32. 64.]"]),
        ("box", ["90;20;31,8;64"]),
        ("boxes", ["[[90, 20, 32, 64]]"]),
        ("bbox", ["[np.float64(90.0), np.float64(20.0), np.int64(32), '64']"]),
        ("bbox", ['{"height": 64, "width": 32, "x": 90, "y": 20}']),
        ("bbox", ["{'x_min': 90, 'y_min': 20, 'x_max': 122, 'y_max': 84}"]),
        ("bbox_xyxy", ["90 20 122 84"]),
        ("bbox_cxcywh", ["106,52,32,64"]),
        ("x,y,width,height", BOX),
        ("left,top,width,height", BOX),
        ("width,height,bbox_x,bbox_y,bbox_width,bbox_height", (160, 120, *BOX)),
        ("bb_left,bb_top,bb_width,bb_height,bbox_area", (*BOX, 2048)),
        ("x1,y1,x2,y2", (90, 20, 122, 84)),
        ("x0,y0,x1,y1", (90, 20, 122, 84)),
        ("width,height,xmin,ymin,xmax,ymax", (160, 120, 90, 20, 122, 84)),
        ("X Min,X Max,Y Min,Y Max", (90, 122, 20, 84)),
        ("top,left,bottom,right", (20, 90, 84, 122)),
        ("x_center,y_center,width,height", (106, 52, 32, 64)),
    ],
)
def test_every_spelling_of_a_box_is_the_same_box(tmp_path, header, cells):
    dataset = read(tmp_path, f"path,identity,{header}", ["a.png", "1", *cells], ["b.png", "1"])
    assert ([sample.box for sample in dataset.train], dataset.faults) == ([BOX, None], ())


@pytest.mark.parametrize(
    "cell", ["[0.1, 0.2, 0.5, 0.7]", "[1, 2, 3]", "[[1,2,3,4],[5,6,7,8]]", "left", "1e99 1 9 9"]
)
def test_a_box_that_cannot_be_read_is_a_fault(tmp_path, cell):
    (fault,) = read(tmp_path, "path,identity,bbox", ["a.png", "1", cell]).faults
    assert "row 2: the box" in fault


def test_a_bbox_that_fits_only_as_corners_is_refused(tmp_path):
    Image.new("RGB", (160, 120)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="bbox_xyxy if they are corners"):
        read(tmp_path, "path,identity,bbox", ["a.png", "1", "[90, 20, 122, 84]"])
    assert read(tmp_path, "path,identity,bbox", ["a.png", "1", "[9, 2, 122, 84]"]).train[0].box == (
        9,
        2,
        122,
        84,
    )
    assert read(tmp_path, "path,identity,bbox_xywh", ["a.png", "1", "90 20 122 84"]).train[0].box[2] == 122


@pytest.mark.parametrize(
    "header",
    [
        "file_name,person_id,cam_id,video,subset,id",
        "Image Path,Individual ID,Camera ID,Encounter,Set,label",
        "imagePath,pid,camid,track_id,partition,image_id",
        "image,label,cam,seq_id,original_split,camera model",
        "文件名,个体,摄像头,序列,划分,备注",
        "path,identity,camera,sequence,split,person_id",
    ],
)
def test_the_usual_names_of_columns(tmp_path, header):
    dataset = read(tmp_path, header, ["a.png", "cow", "gate", "t1", "Testing", "other"])
    assert dataset.query == [Sample("a.png", "cow", "gate", "t1")]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("path,id,label", "any of 'id', 'label' could be the identity"),
        ("path,label,track_id", "could be the identity"),
        ("path,identity,cam,camera_id", "could be the camera"),
        ("path,identity,camera_trap", "looks like a camera"),
        ("path,identity,is_train", "looks like a split"),
        ("path,identity,split_open", "looks like a split"),
        ("path,identity,face_bbox", "looks like a box"),
        ("path,identity,xmin,ymin,xmax", "only some of a box's columns"),
        ("path,identity,bbox,box", "several columns of boxes"),
        ("path,track_id,camera", "tracks and cameras, but no identities"),
    ],
)
def test_a_column_that_may_change_the_meaning_is_never_dropped(tmp_path, header, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, header, ["a.png", "1"])


def test_a_note_is_ignored_and_tracks_belong_to_their_video(tmp_path):
    rows = [["a.png", 1, "v1", "x"], ["b.png", "1.0", "v1", "x"], ["c.png", 1, "v2", "y"]]
    dataset = read(tmp_path, "path,track_id,video,note camera", *rows)
    assert dataset.train == [Sample("a.png", "v1/1"), Sample("b.png", "v1/1"), Sample("c.png", "v2/1")]


def test_a_row_without_an_identity_must_name_an_image(tmp_path):
    dataset = read(tmp_path, "path,identity", ["a.png", 1], ["path", "identity"], ["b.png;2"], ["Total"])
    assert dataset.train == [Sample("a.png", "1")]
    assert [fault.split("'")[1] for fault in dataset.faults] == ["b.png;2", "Total"]


def test_a_workbook_reads_as_it_shows(tmp_path):
    book = Workbook()
    book.active.append(["About this herd"])
    sheet = book.create_sheet("photos")
    rows = [
        ["a.png", 7, 1.0, *BOX],
        ["b.png", 7],
        ["c.png", "小白"],
        ["d.png"],
        [],
        ["e.png", 982000123456789],
    ]
    for row in [["Herd"], ["Path", "Identity", "Camera", *"xywh"], *rows]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    sheet.merge_cells("B5:B6")
    book.save(tmp_path / "m.xlsx")
    assert read_dataset(tmp_path / "m.xlsx", DataConfig()).train == [
        Sample("a.png", "7", "1", box=BOX),
        Sample("b.png", "007"),
        Sample("c.png", "小白"),
        Sample("d.png", "小白"),
        Sample("e.png", "982000123456789"),
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(UserError, match="several sheets: photos"):
        read_dataset(tmp_path / "m.xlsx", DataConfig())


@pytest.mark.parametrize(
    ("label", "video", "identities"),
    [
        (lambda who: {"identity": who}, {}, ["1", "2"]),
        (lambda who: {"name": f"zebra{who}", "viewpoint": "left"}, {}, ["zebra1", "zebra2"]),
        (lambda who: {"track_id": who}, {"video_id": 5}, ["5/1", "5/2"]),
        (lambda who: {"attributes": {"track_id": who, "occluded": False}}, {}, ["clip/1", "clip/2"]),
    ],
)
def test_coco_boxes_with_an_identity_or_a_track(tmp_path, label, video, identities):
    make_tree(tmp_path, "train2017/clip/a.png", "annotations/x.txt")
    boxes = [{"id": who, "image_id": 9, "category_id": 1, "bbox": BOX} for who in (1, 2, 3)]
    document = {"images": [{"id": 9, "file_name": "clip/a.png", "width": 160} | video], "annotations": boxes}
    path = tmp_path / "annotations/instances_train2017.json"
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match="no identity or track_id"):
        read_dataset(path, DataConfig())
    for box in boxes:
        box |= label(box["id"]) | {"iscrowd": int(box["id"] == 3)}
    path.write_text(json.dumps(document))
    expected = [Sample("../train2017/clip/a.png", identity, box=BOX) for identity in identities]
    assert read_dataset(path, DataConfig()).train == expected


def write_wildlife(folder, split):
    rows = [
        f"{who}{day},{who},{who}/{day}.png,2020-05-0{day} 1{day}:00:00,{split(day)}"
        for who in "abc"
        for day in (1, 2, 3)
    ]
    make_tree(folder, "x.png", *(row.split(",")[2] for row in rows))
    (folder / "metadata.csv").write_text(
        "\n".join(["image_id,identity,path,date,split", *rows, "x,unknown,x.png,,"])
    )
    return read_dataset(folder, DataConfig())


def test_wildlife_metadata_searches_for_its_test_among_its_training_images(tmp_path):
    dataset = split_dataset(
        write_wildlife(tmp_path, lambda day: "test" if day == 3 else "train"), DataConfig()
    )
    part = scored_part(dataset, DataConfig())[1]
    assert part.query == [Sample(f"{who}/3.png", who, sequence="2020-05-03") for who in "abc"]
    assert [sample.path for sample in part.gallery] == [f"{who}/{day}.png" for who in "abc" for day in (1, 2)]
    check = check_dataset(dataset, DataConfig())
    assert (check.faults, check.eval_set.queries()) == ([], (3, []))
    assert check.eval_set.protocol.endswith("closed-set")

    assert run_python("-m", "mindreid", "data", "--data_dir", tmp_path, "--json", "out.json").returncode == 0
    with open("out.json") as file:  # noqa: PTH123
        report = json.load(file)
    assert [report[name]["images"] for name in ("train", "query", "gallery", "unlabelled")] == [6, 3, 6, 1]


def test_wildlife_dates_are_sequences_unless_the_split_or_the_data_forbids(tmp_path):
    header = "image_id,identity,path,date,split"
    rows = [[1, "a", "1.png", "2020-01-01 08:00"], [2, "a", "2.png", "2020-01-01T09:00:00"]]
    one_day = read(tmp_path, header, *rows)
    assert ([sample.sequence for sample in one_day.train], len(one_day.caveats)) == (["", ""], 1)
    rows.append([3, "a", "3.png", "2020-02-01"])
    assert [sample.sequence[5:] for sample in read(tmp_path, header, *rows).train] == [
        "01-01",
        "01-01",
        "02-01",
    ]
    divided = read(
        tmp_path, header, *([*row, split] for row, split in zip(rows, ("train", "test", "test"), strict=True))
    )
    assert identities_of(divided.query) == ["a"]
    assert "divides, which flatters it: 1" in divided.caveats[0]


def test_file_names_give_only_what_has_no_column(tmp_path):
    row = ["q/0001_c12s1_000007_00.jpg", "cow", "gate"]
    assert read(tmp_path, "path,identity", row[:2]).train[0].camera == "12"
    assert read(tmp_path, "path,identity,camera", row).train[0].camera == "gate"
    pattern = "{identity}_c{camera}s{sequence}_*"
    dataset = read(tmp_path, "path,identity,camera", row, ["x.jpg", "cow"], pattern=pattern)
    assert dataset.train[0] == Sample(*row, "1")
    assert dataset.faults == (f"x.jpg does not fit data.pattern={pattern}.",)
