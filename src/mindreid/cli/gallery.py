"""The commands `gallery` and `identify`."""

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

import mindreid
from mindreid.cli.flags import (
    IMAGES,
    MODEL,
    Commands,
    Handler,
    add_device,
    add_flip,
    add_modality,
    add_model,
    add_naming,
    add_overrides,
    output_file,
    running,
    user_path,
)
from mindreid.errors import UserError, printable

log = logging.getLogger(__name__)

_MOST_ROWS_SHOWN = 20  # when a file has them all


def _add(arguments: Namespace) -> None:
    gallery = mindreid.Gallery(
        arguments.path, arguments.checkpoint, flip=arguments.flip, **running(arguments)
    )
    if arguments.features:
        log.info("%s", gallery.add_features(arguments.features, arguments.identity))
    else:
        log.info("%s", gallery.add(arguments.images, arguments.identity, modality=arguments.modality))


def _list(arguments: Namespace) -> None:
    gallery = mindreid.Gallery(arguments.gallery)
    if arguments.names or arguments.images:
        lines = [
            f"{each.identity}  {each.path or '(no file)'}" + (f"  box {list(each.box)}" if each.box else "")
            for each in gallery.images(arguments.names)
        ]
    else:
        found = gallery.individuals()
        lines = [
            f"{'images':>8}{'sightings':>11}  {'trained':<9}name",
            *(f"{e.images:>8,}{e.sightings:>11,}  {'yes' if e.trained else '-':<9}{e.name}" for e in found),
            f"Individuals: {len(found):,}. Images: {sum(each.images for each in found):,}.",
        ]
    log.info("%s", "\n".join(map(printable, lines)))


def _rename(arguments: Namespace) -> None:
    log.info(
        "Images renamed: %d.", mindreid.Gallery(arguments.gallery).rename(arguments.name, arguments.new_name)
    )


def _merge(arguments: Namespace) -> None:
    names = arguments.names
    if arguments.into is None and len(names) != 2:
        raise UserError("Give two names, of which the second is kept, or say which is kept with --into NAME.")
    into = names[1] if arguments.into is None else arguments.into
    log.info(
        "Images moved to %s: %d.", printable(into), mindreid.Gallery(arguments.gallery).merge(names, into)
    )


def _remove(arguments: Namespace) -> None:
    count = mindreid.Gallery(arguments.gallery).remove(arguments.names, images=arguments.images or ())
    log.info("Images erased from the gallery: %d. Their files are untouched.", count)


def _embed(arguments: Namespace) -> None:
    options = running(arguments)
    overrides = options.pop("overrides")
    gallery = mindreid.Gallery(arguments.gallery, flip=arguments.flip, **options)
    count = gallery.embed_again(
        arguments.checkpoint, drop_missing=arguments.drop_missing, overrides=overrides
    )
    log.info("Images embedded again: %d.", count)


def _identify(arguments: Namespace) -> None:
    flags = ("false_alarm_rate", "strangers", "by_sequence", "modality", "csv", "html")
    options = {name: value for name in flags if (value := getattr(arguments, name)) is not None}
    results = mindreid.identify(
        arguments.checkpoint, arguments.query, arguments.gallery, **options, **running(arguments)
    )
    shown = results.queries[:_MOST_ROWS_SHOWN] if arguments.csv else results.queries
    lines = [f"{'status':<8}{'similarity':>10}  identity (runner-up)  query"]
    lines += [
        f"{each.status:<8}{each.similarity:>10.4f}  {each.identity} ({each.runner_up or '-'})  {each.path}"
        for each in shown
    ]
    if len(shown) < len(results):
        lines.append(f"... and {len(results) - len(shown):,} more, in {arguments.csv}.")
    log.info("%s\n%s", "\n".join(map(printable, lines)), results)


def _declare_gallery(commands: Commands) -> None:
    def command(name: str, summary: str, run: Handler) -> ArgumentParser:
        parser = commands.add(name, summary, run)
        parser.add_argument("gallery", type=user_path, metavar="GALLERY", help="the gallery's file")
        return parser

    paths: dict[str, Any] = {"type": user_path, "nargs": "+", "action": "extend", "metavar": "PATH"}
    add = commands.add("add", "Add named images to a gallery, which is made if need be.", _add)
    add.add_argument("path", type=output_file, metavar="GALLERY", help="the gallery's file")
    add.add_argument("--checkpoint", type=user_path, help=f"{MODEL}; --images needs it")
    source = add.add_mutually_exclusive_group(required=True)
    source.add_argument("--images", help="identity folders, a manifest, or images of one --identity", **paths)
    source.add_argument("--features", type=user_path, metavar="NPZ", help="saved features, not images")
    add.add_argument("--identity", metavar="NAME", help="the one individual that all the images show")
    add_overrides(add, "data.folders=identity/sequence")
    add_device(add)
    add_flip(add)
    add_modality(add, "--modality", "--images")

    listing = command("list", "List a gallery's individuals, or their images.", _list)
    listing.add_argument("names", nargs="*", metavar="NAME", help="list the images of these")
    listing.add_argument("--images", action="store_true", help="list every image")

    rename = command("rename", "Give an individual another name.", _rename)
    rename.add_argument("name", metavar="NAME")
    rename.add_argument("new_name", metavar="NEW_NAME")

    merge = command("merge", "Join names that are one individual.", _merge)
    merge.add_argument("names", nargs="+", metavar="NAME")
    merge.add_argument("--into", metavar="NAME", help="the name that is kept; default: the second of two")

    remove = command("remove", "Erase individuals or images from a gallery.", _remove)
    remove.add_argument("names", nargs="*", metavar="NAME")
    remove.add_argument("--images", help="erase these images, or those from these folders", **paths)

    embed = command("embed", "Embed a gallery's images again, with another model.", _embed)
    add_model(embed)
    add_flip(embed)
    embed.add_argument("--drop_missing", action="store_true", help="erase images whose files have gone")


def declare(commands: Commands) -> None:
    _declare_gallery(Commands(commands.add("gallery", "Keep named individuals in a file that grows.")))

    identify = commands.add("identify", "Name each query from a gallery, or say that it is new.", _identify)
    add_model(identify)
    identify.add_argument("--gallery", type=user_path, required=True, help="a file from `gallery add`")
    identify.add_argument("--query", type=user_path, nargs="+", action="extend", required=True, help=IMAGES)
    identify.add_argument("--csv", type=output_file, help="write a row for each query, as .csv or .xlsx")
    identify.add_argument("--html", type=output_file, help="write a page of the pictures, side by side")
    add_naming(identify)
    summary = "images of individuals outside the gallery, to measure the rate on"
    identify.add_argument("--strangers", type=user_path, nargs="+", action="extend", help=summary)
    add_modality(identify, "--modality", "the queries")
