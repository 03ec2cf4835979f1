"""YAML that would take all the time or memory ends at once, with the cause."""

import pytest

from mindreid.config import load_config
from mindreid.errors import UserError
from mindreid.importing.fastreid_config import FastReidConfig
from tests.support import tiny_config


def doubling(first, form):
    return f"MODEL: &a0 {first}\n" + "".join(
        f"k{n}: &a{n} {form.replace('@', f'*a{n - 1}')}\n" for n in range(1, 60)
    )


CASES = {
    "brackets": ("MODEL: " + "[" * 100_000, "nested more than 32 deep"),
    "indents": ("".join(f"{' ' * n}MODEL:\n" for n in range(1000)), "nested more than 32 deep"),
    "nesting by aliases": (doubling("[]", "[@]"), "nested more than 32 deep"),
    "itself": ("MODEL: &a {b: *a}", "refers to itself"),
    "aliases": (doubling("[1]", "[@, @]"), "more than 10,000 keys and values"),
    "merges": (doubling("{a: 1}", "{<<: [@, @]}"), "more than 10,000 keys and values"),
    "long aliases": (doubling("x" * 100_000, "[@, @]"), "more than 1 MB"),
    "keys": ("MODEL:\n" + "".join(f"  k{n}: 1\n" for n in range(50_000)), "more than 10,000 keys"),
    "tag": ("MODEL: !!timestamp x", "not valid YAML"),
}


@pytest.mark.parametrize("read", [load_config, FastReidConfig])
@pytest.mark.parametrize("case", CASES)
def test_yaml_past_a_limit_is_refused(tmp_path, read, case):
    text, message = CASES[case]
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "r.yaml")


@pytest.mark.parametrize(("read", "key"), [(load_config, "base"), (FastReidConfig, "_BASE_")])
def test_a_long_chain_of_bases_is_refused(tmp_path, read, key):
    for number in range(40):
        (tmp_path / f"{number}.yaml").write_text(f"{key}: {number + 1}.yaml")
    with pytest.raises(UserError, match="more than 32 bases"):
        read(tmp_path / "0.yaml")


def test_many_unknown_keys_are_counted():
    with pytest.raises(UserError, match="Unknown keys in all: 3,000") as error:
        tiny_config("data={" + ", ".join(f"k{n}: 1" for n in range(3000)) + "}")
    assert len(str(error.value).splitlines()) == 11


def test_ordinary_aliases_and_pasted_spaces_are_read(tmp_path):
    (tmp_path / "r.yaml").write_text("data:\n\xa0\xa0image_size:\xa0[&side 64,\xa0*side]\n", "utf-8")
    assert load_config(tmp_path / "r.yaml").data.image_size == (64, 64)
