"""A gallery's file, filled from features: its edits, its erasure, and what a kill or a full disk leaves."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mindreid import Gallery, UserError
from mindreid.storage.gallery import reading
from tests.support import run_python

PATH = Path("g.db")
# It adds 30 images under each name, renames them, and now and then removes some. It prints each change.
WRITER = """
import sys, numpy as np
from mindreid import Gallery
gallery, first, last = Gallery("g.db"), int(sys.argv[1]), int(sys.argv[2])
print("ready", flush=True)
for number in range(first, last):
    gallery.add_features(np.random.default_rng(number).standard_normal((30, 256)), f"a{number}")
    gallery.rename(f"a{number}", f"b{number}")
    if number % 3 == 2:
        gallery.remove(f"b{number}")
    print(number, flush=True)
"""


def vectors(seed, rows=3, dimensions=256):
    drawn = np.random.default_rng(seed).standard_normal((rows, dimensions))
    return (drawn / np.linalg.norm(drawn, axis=1, keepdims=True)).astype(np.float32)


def counts():
    return {each.name: each.images for each in Gallery(PATH).individuals()}


def sql(statement):
    with closing(sqlite3.connect(PATH, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def writer(first, last):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, str(first), str(last)], stdout=subprocess.PIPE, text=True
    )


def assert_whole(finished):
    """Each name has all of its own images or none, and each change that was reported is there."""
    names = counts()
    assert sql("PRAGMA integrity_check") == [("ok",)]
    assert [number for number in finished if (f"b{number}" in names) == (number % 3 == 2)] == []
    with reading(PATH) as gallery:
        for name in names:
            stored = b"".join(gallery.embedding(entry.id) for entry in gallery.entries_of([name]))
            np.testing.assert_allclose(
                np.frombuffer(stored, "<f4"), vectors(int(name[1:]), 30).ravel(), atol=1e-6
            )


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_follow_a_plain_dictionary(seed):
    rng, gallery, plain = random.Random(seed), Gallery(PATH), {}
    names = ["007", "7", "牛 1", "=cmd", "a'; --", "caf\udce9"]
    for step in range(40):
        one, other = rng.sample(names, 2)
        if one not in plain or step % 4 == 0:
            assert gallery.add_features(vectors(step), one).added == 3
            assert gallery.add_features(vectors(step), one).unchanged == 3
            plain.setdefault(one, []).append(step)
        elif step % 4 == 1:
            assert gallery.remove(one) == 3 * len(plain.pop(one))
        else:
            right, wrong = (gallery.merge, gallery.rename)[:: 1 if other in plain else -1]
            with pytest.raises(UserError, match=r"already has|nobody named"):
                wrong(one, other)
            right(one, other)
            plain.setdefault(other, []).extend(plain.pop(one))
        assert counts() == {name: 3 * len(steps) for name, steps in plain.items()}
        for name, steps in plain.items():  # which also shows that no earlier state stays in memory
            assert gallery.search(vectors(steps[0], 1), top=1)[0].matches[0].identity == name


def test_removal_leaves_no_trace_in_the_folder():
    gallery, names = Gallery(PATH), [f"person-{number:04}-{'x' * 40}" for number in range(600)]
    random.Random(0).shuffle(names)
    gallery.add_features(rows := vectors(0, 600, 16), names)
    gallery.rename(names[0], "Second Name")
    stored = [blob for (blob,) in sql("SELECT embedding FROM images ORDER BY id")]
    assert all(each in PATH.read_bytes() for each in (stored[0], names[0].encode()))
    gallery.remove(["Second Name", *names[1:300]])
    content = PATH.read_bytes()
    assert [
        each for each in (b"Second Name", *stored[:300], *map(str.encode, names[:300])) if each in content
    ] == []
    assert list(Path().iterdir()) == [PATH]
    assert gallery.identify(rows[400])[0].identity == names[400]


def test_a_kill_at_a_random_moment_loses_nothing():
    rng, finished = random.Random(0), []
    Gallery(PATH).add_features(vectors(10**6, 30), f"b{10**6}")
    for attempt in range(8):
        with writer(1000 * attempt, 1000 * attempt + 999) as process:
            lines = [process.stdout.readline(), process.stdout.readline()]
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
            finished += map(int, lines[1:] + process.stdout.readlines())
        assert_whole(finished)


def test_two_writers_both_keep_their_work():
    with writer(0, 15) as one, writer(100, 115) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert_whole([*range(15), *range(100, 115)])


def test_a_full_disk_keeps_the_gallery_as_it_was():
    Gallery(PATH).add_features(vectors(0, 30), "b0")
    np.savez("more.npz", gallery_features=vectors(1, 2000), gallery_ids=np.arange(2000))
    limit = f"import resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, ({PATH.stat().st_size + 2**18},) * 2)"
    script = f"{limit}; from mindreid.cli import main; sys.exit(main(sys.argv[1:]))"
    result = run_python("-c", script, "gallery", "add", PATH, "--features", "more.npz")
    assert (result.returncode, "Make room" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert counts() == {"b0": 30}
    assert_whole([0])


def test_an_empty_file_from_a_killed_start_becomes_a_gallery():
    PATH.touch()
    with pytest.raises(UserError, match="There is no gallery"):
        counts()
    Gallery(PATH).add_features(vectors(0), "a")
    assert counts() == {"a": 3}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version=99", "newer mindreid"),
        ("DROP TABLE individuals", "damaged"),
        ("CREATE TRIGGER t AFTER INSERT ON images BEGIN DELETE FROM images; END", "damaged"),
        ("UPDATE images SET embedding = x'00' WHERE id = 2", "damaged"),
        ("UPDATE about SET value = '[' WHERE key = 'origin'", "damaged"),
        ("DELETE FROM individuals", "damaged"),
        (None, "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(change, message):
    Gallery(PATH).add_features(vectors(0, 100), "a")
    sql(change) if change else PATH.write_bytes(PATH.read_bytes()[:50_000])
    with pytest.raises(UserError, match=message):
        Gallery(PATH).identify(vectors(0))


@pytest.mark.parametrize(
    ("features", "names", "message"),
    [
        (vectors(1, 3, 8), "b", "256 dimensions"),
        (vectors(1) * np.nan, "b", "not finite"),
        (vectors(1) * 0, "b", "all zeros"),
        (vectors(1), ["b"], "3 rows of features, but 1 names"),
        (vectors(1), "unknown", "nobody knows"),
        (vectors(1), None, "no names"),
    ],
)
def test_bad_features_change_nothing(features, names, message):
    Gallery(PATH).add_features(vectors(0), "a")
    with pytest.raises(UserError, match=message):
        Gallery(PATH).add_features(features, names)
    assert counts() == {"a": 3}
