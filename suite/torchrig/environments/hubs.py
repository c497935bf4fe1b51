"""A model's files, fetched by the host into the cache that Hugging Face's own tools use."""

from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError, InputError

_CONFIG, _INDEX = "config.json", "model.safetensors.index.json"
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")  # and no code, and no pickle
_FOR_TEXT = (
    "generation_config.json",
    "tokenizer.*",
    "tokenizer_config.json",
    "vocab.*",
    "merges.txt",
    "spiece.model",
    "special_tokens_map.json",
    "added_tokens.json",
)


def fetch_model(repository: str, context: BuildContext, generates: bool = False) -> list[Path]:
    """`repository` is a folder, or a name on the hub with an optional @REVISION."""
    others = [_INDEX, *_FOR_TEXT * generates]
    is_local = Path(repository).is_dir()
    folder = Path(repository) if is_local else _download(repository, others, context)
    weights = [path for pattern in _WEIGHTS for path in sorted(folder.glob(pattern))]
    if not weights or not (folder / _CONFIG).is_file():
        raise InputError(
            f"{repository} lacks {_CONFIG} or {_WEIGHTS[0]}. Load it in a Python file of your own."
        )
    return [
        folder / _CONFIG,
        *(path for each in others for path in sorted(folder.glob(each))),
        *weights,
    ]


def _download(repository: str, others: list[str], context: BuildContext) -> Path:
    from huggingface_hub import snapshot_download

    name, _, revision = repository.partition("@")
    context.say(f"Looking up {repository}.")
    try:
        return Path(
            snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=[_CONFIG, *others, *_WEIGHTS],
                local_files_only=context.offline,
            )
        )
    except Exception as error:  # which HTTP library raises here depends on the client's release
        cause, suspect = without_credentials(str(error)).strip(), "the name"
        if "proxy" in f"{type(error).__name__} {cause}".lower():
            cause, suspect = f"the proxy failed ({cause}).", "HTTPS_PROXY and ALL_PROXY"
        raise BuildError(
            f"Could not fetch {repository}: {cause or type(error).__name__}\n"
            f"Check {suspect}, or give a folder: hf:./FOLDER."
        ) from error
