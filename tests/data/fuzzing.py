"""Feeds seeded, damaged inputs to one reader under caps on time and memory: `fuzzing.py KIND CASES [SEED]`.

It runs `mindreid data` in this process, and fails on any end but a result or exit code 2.
"""

import contextlib
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

from openpyxl import Workbook

from mindreid.cli import main
from mindreid.config import Config
from tests.support import make_tree

MOST_BYTES = 2**31
MOST_CPU_SECONDS = 10  # for one input, which takes milliseconds

WORDS = [
    *("", " ", "7", "7.0", "-1", "0", "unknown", "nan", "1e999", "9" * 5000, "9.8E+14", "1,300", "0.5", "\0"),
    *(
        '"',
        "'",
        "\n",
        "\r",
        "\t",
        ",",
        ";",
        "/",
        "\\",
        "..",
        ".",
        "*",
        "{",
        "[",
        "[1, 2, 3, 4]",
        "{x: 1}",
        "=1",
    ),
    *("é", "e\u0301", "牛", "\xa0", "\u200b", "²", "\u0663", "\udcff", "x" * 300, "a/" * 3000, "0/0.png"),
    *(
        "train",
        "test",
        "query",
        "gallery",
        "val",
        "database",
        "ir",
        "path",
        "identity",
        "bbox",
        "x",
        "track_id",
    ),
    *("camera", "video", "date", "image_id", "x1", "is_train", "split"),
]
YAML = [
    *(
        "&a",
        "*a",
        "&a [*a]",
        "<<: *a",
        "!!binary aa==",
        "!!set {a}",
        "!!bool x",
        "!!int x",
        "!!float ''",
        "? [a]",
    ),
    *(
        "!!python/name:len",
        "2027-01-01",
        "{2027-01-01: 1}",
        '"\\ud800"',
        '"\\0"',
        "1:2:3",
        "0x1F",
        ".inf",
        "~",
    ),
    *("true", "[]", "{}", "[[1]]", "[1, 2]", "1e308", "9" * 400, "---", "r.yaml", "resnet18", "zip", "idna"),
    *("'{identity}'", "'{identity}{camera}'", "'[z-a]'", "utf-16", "identity/camera", "- a", "%TAG", "|"),
]
FOLDERS = [
    *(
        "a",
        "b",
        "7",
        "7.0",
        "-1",
        "unknown",
        "train",
        "test",
        "query",
        "gallery",
        "val",
        "train_all",
        "\udcff",
    ),
    *(
        "bounding_box_train",
        "image_query",
        "gt",
        "img1",
        "info",
        "idx",
        "exp",
        "train_test_split",
        "a\nb",
        " ",
    ),
]
FILES = [
    *(
        "1.png",
        "2.png",
        "x",
        "0001_c1s1_1.jpg",
        "-1_c2_1.jpg",
        "0001C1T0001F001.jpg",
        "a_cam1_1.png",
        "gt/gt.txt",
    ),
    *("metadata.csv", "list_gallery.txt", "exp/test_id.txt", "idx/train_thermal_1.txt", "img1/000001.jpg"),
    *("train_test_split/train_list.txt", "train_test_split/test_3000.txt", "info/tracks_train_info.mat"),
]
KEYS = [
    "data.folders=identity/camera",
    "data.pattern={identity}_*",
    "data.pattern=*_c{camera}",
    "data.exclude=a",
]
KEYS += ["data.train_on_all=true", "data.encoding=utf-16", "data.unlabelled=[7]", "data.variant=2"]


def damaged(content, rng):
    for _ in range(rng.choice([0, 0, 0, 1, 5])):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.randbytes(rng.randrange(3)) + content[at + rng.choice([0, 1, 40]) :]
    return content


def changed(value, rng):
    """The same nest of lists and dicts, with a few other values."""
    if rng.random() < 0.02:
        return rng.choice([*WORDS, None, [], {}, 1.5, True, 10**30])
    if isinstance(value, dict):
        return {key: changed(item, rng) for key, item in value.items()}
    return [changed(item, rng) for item in value] if isinstance(value, list) else value


def manifest(rng):
    make_tree(Path("case"), *(f"{who}/{shot}.png" for who in range(4) for shot in range(2)))
    more = rng.sample(
        [("camera", 1), ("bbox", "0 0 2 2"), ("split", "test"), ("date", "2020"), ("image_id", 1)], 2
    )
    rows = [["path", "identity", *(name for name, _ in more)]]
    rows += [[f"{who}/{shot}.png", who, *(cell for _, cell in more)] for who in range(4) for shot in range(2)]
    kind = rng.choice(["csv", "csv", "csv", "json", "xlsx"])
    if kind == "json":
        images = [{"id": n, "file_name": row[0]} for n, row in enumerate(rows[1:])]
        boxes = [{"image_id": n, "bbox": [0, 0, 2, 2], "track_id": n // 2} for n in range(8)]
        content = json.dumps(changed({"images": images, "annotations": boxes}, rng)).encode()
    elif kind == "xlsx":
        book, file = Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(
                [word if (word := str(changed(cell, rng))).isprintable() else 0.5 for cell in row]
            )
        book.save(file)
        content = file.getvalue()
    else:
        separator, encoding = (
            rng.choice(",,;\t"),
            rng.choice(["utf-8", "utf-8-sig", "utf-16", "gbk", "cp1252"]),
        )
        text = "\n".join(separator.join(str(changed(cell, rng)) for cell in row) for row in rows)
        content = text.encode(encoding, "replace")
    Path(f"case/m.{kind}").write_bytes(damaged(content, rng))
    return ["--data_dir", f"case/m.{kind}", *rng.sample(KEYS, rng.choice([0, 0, 1]))]


def folders(rng):
    depth = rng.choice([0, 1, 1, 1, 2, 3])
    Path("case").mkdir()
    is_sound = rng.random() < 0.5
    if is_sound:
        depth = 1
        make_tree(Path("case"), *(f"{who}/{shot}.png" for who in range(8) for shot in range(2)))
    for _ in range(rng.randrange(4 if is_sound else 12)):
        levels = rng.choices(FOLDERS[: rng.choice([4, 13, None])], k=depth + (rng.random() < 0.05))
        path = Path("case", *levels, rng.choice(FILES[: rng.choice([2, 7, None])]))
        with contextlib.suppress(OSError):  # the name is taken by a link
            make_tree(Path(), str(path))
            if path.suffix in (".txt", ".csv", ".mat"):
                text = rng.choice(["1,1,1,1,2,2,1", "path,identity\n1.png,1", "a/1 0", rng.choice(WORDS)])
                path.write_bytes(damaged(os.fsencode(text), rng))
            if rng.random() < 0.03:
                path.with_name("link").symlink_to(rng.choice([".", "link", "gone", path.name]))
    return ["--data_dir", "case", *rng.sample(KEYS, rng.choice([0, 0, 1]))]


def recipe(rng):
    make_tree(Path("case/data"), *(f"{who}/{shot}.png" for who in range(4) for shot in range(2)))
    defaults = Config().flat()
    keys = [*defaults, *(key for key in defaults if key.startswith("data.")), "base", "data", *YAML[:4]]
    pairs = [
        (key, json.dumps(defaults.get(key)) if rng.random() < 0.5 else rng.choice(YAML + WORDS))
        for key in rng.sample(keys, rng.randint(1, 3))
    ]
    words = ["=".join(pairs.pop())] if len(pairs) > 1 and rng.random() < 0.3 else []
    Path("case/r.yaml").write_bytes(damaged(os.fsencode("\n".join(map(": ".join, pairs))), rng))
    return ["--data_dir", "case/data", "--config", "case/r.yaml", *words]


def fuzz(kind, cases, first_seed):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    codes = Counter()
    for seed in range(first_seed, first_seed + cases):
        shutil.rmtree("case", ignore_errors=True)
        words = {"manifest": manifest, "folders": folders, "recipe": recipe}[kind](random.Random(seed))
        print(f"Seed {seed}: {words!a}"[:300], file=sys.stderr)
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)  # which ends the process
        code = main(["data", *words])
        assert code in (0, 2)
        codes[code] += 1
    Path("codes.json").write_text(json.dumps(codes))


if __name__ == "__main__":
    fuzz(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 0)
