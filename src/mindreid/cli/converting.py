"""This module declares `export` and `import`."""

import logging
from argparse import Namespace

import mindreid
from mindreid.api.limits import FILE_FORMATS, IMPORT_SOURCES, INPUT_FORMATS
from mindreid.cli.flags import Commands, add_device, add_overrides, output_file, output_folder, user_path

log = logging.getLogger(__name__)


def _export(arguments: Namespace) -> None:
    flags = ("file_format", "batch_size", "input_format", "device_target", "device_id")
    options = {name: getattr(arguments, name) for name in flags}
    log.info("%s", mindreid.export_model(arguments.checkpoint, arguments.file_name, **options))


def _import(arguments: Namespace) -> None:
    options = {
        name: getattr(arguments, name) for name in ("source", "backbone", "source_config", "overrides")
    }
    mindreid.import_model(arguments.file, arguments.output_dir, **options)


def declare(commands: Commands) -> None:
    export = commands.add("export", "Export a model, and check the file against it.", _export)
    summary = "a run's folder, a model file, or a backbone such as facebook/dinov2-small"
    export.add_argument("--checkpoint", type=user_path, required=True, help=summary)
    export.add_argument("--file_name", type=output_file, required=True, help="with or without its suffix")
    summary = "default: by the suffix, or else MINDIR"
    export.add_argument("--file_format", type=str.upper, choices=FILE_FORMATS, help=summary)
    summary = "fix the batch, as Ascend's converters want; default: any"
    export.add_argument("--batch_size", type=int, help=summary)
    summary = "both are RGB from 0 to 255; default: %(default)s"
    export.add_argument(
        "--input_format", type=str.lower, choices=INPUT_FORMATS, default=INPUT_FORMATS[0], help=summary
    )
    add_device(export)

    summary = "Turn a PyTorch checkpoint into a run, or ImageNet weights into safetensors."
    parser = commands.add("import", summary, _import)
    parser.add_argument("file", type=user_path, metavar="FILE", help="a .pth file")
    summary = "what saved it; bot is the original strong baseline"
    parser.add_argument("--source", type=str.lower, choices=IMPORT_SOURCES, required=True, help=summary)
    parser.add_argument("--backbone", type=str.lower, help="the source's name for it, such as osnet_x0_25")
    parser.add_argument("--source_config", type=user_path, metavar="YAML", help="fast-reid's config.yaml")
    parser.add_argument("--output_dir", type=output_folder, required=True, help="the new run's folder")
    add_overrides(parser, "data.image_size=[384,128]")
