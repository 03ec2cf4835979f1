"""The command that converts other frameworks' checkpoints."""

from mindreid.cli.arguments.common import AddCommand, output_folder, user_path


def add_import_command(command: AddCommand) -> None:
    parser = command("import", "Turn a PyTorch checkpoint into a run, or ImageNet weights into safetensors.")
    parser.set_defaults(command="importing")
    parser.add_argument("file", type=user_path, metavar="FILE", help="a .pth file")
    parser.add_argument(
        "--source",
        type=str.lower,
        choices=["torchreid", "fastreid", "bot", "imagenet"],
        required=True,
        help="what saved it; bot is the original strong baseline",
    )
    parser.add_argument("--backbone", type=str.lower, help="the source's name for it, such as osnet_x0_25")
    parser.add_argument("--source_config", type=user_path, metavar="YAML", help="fast-reid's config.yaml")
    parser.add_argument("--output_dir", type=output_folder, required=True, help="the new run's folder")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as data.image_size=[384,128]")
