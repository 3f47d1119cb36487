"""The published models and tables that knowledge is built from. Each is pinned, and checked by its digest."""

import gzip
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.extras import import_extra

BUILT_IN = ("en", "multilingual")
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"


class HubModel(NamedTuple):
    """A model on the Hugging Face hub, with the SHA-256 of the two files that we read."""

    repository: str
    revision: str
    weights: str
    tokenizer: str


BERT = HubModel(
    "google-bert/bert-base-cased",
    revision="cd5ef92a9fb2f889e972770a36d4ed042daf221e",
    weights="1d8bdcee6021e2c25f0325e84889b61c2eb26b843eef5659c247af138d64f050",
    tokenizer="5b3360be30cdf39081153cf9d30bfb0503c011462fc9f77f097127c83ef0f4d9",
)
ROBERTA = HubModel(
    "FacebookAI/roberta-base",
    revision="e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    weights="5bde1d28afb363d0103324efeb5afc8b2b397fe5e04beabb9b1ef355255ade81",
    tokenizer="847bbeab6174d66a88898f729d52fa8d355fafe1bea101cf960dd404581df70e",
)
MINILM = HubModel(
    "sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    weights="53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    tokenizer="be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
)
MULTILINGUAL_BERT = HubModel(
    "google-bert/bert-base-multilingual-cased",
    revision="3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    weights="876f584f15ebf14887dec17539c114bb99a032e96b9e72507a51c41e205337fc",
    tokenizer="f4a4d5bf7301717e261fafbe26e1eb967f6ba4cb3ae0ab7a29f4642ec229f386",
)
_LOOKUP_DIGESTS = {
    "en_lexeme_prob": "ead13035b63bc915592ff41c279c76d1f3ee5582d6b6f12f9c7a9016021a338e",
    "en_lexeme_cluster": "0980a4bad49eaf7da2cfdf20024cd4eb8bb507bf4d26e69c561c975a50ce718c",
}


def read_lookup(name: str) -> dict[str, Any]:
    """A table of the package spacy-lookups-data, by word."""
    package = import_extra("spacy_lookups_data", "knowledge", "building knowledge")
    data = (files(package) / "data" / f"{name}.json.gz").read_bytes()
    if hashlib.sha256(data).hexdigest() != _LOOKUP_DIGESTS[name]:
        raise SpanwatchError(f"{name} is not the expected table: pip install 'spacy-lookups-data==1.0.5'")
    return msgspec.json.decode(gzip.decompress(data))


def download(model: HubModel) -> Path:
    """Its folder in the hub client's cache. The client shows progress, and obeys the HF_* variables."""
    hub = import_extra("huggingface_hub", "knowledge", "building knowledge")
    for name, digest in ((_TOKENIZER, model.tokenizer), (_WEIGHTS, model.weights)):
        try:
            path = Path(hub.hf_hub_download(model.repository, name, revision=model.revision))
        except Exception as error:  # The client lets those of its HTTP library through.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise SpanwatchError(
                f"can't download {model.repository} from the Hugging Face hub ({cause}); without a network,"
                " give the path of a table that another machine has built"
            ) from None
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise SpanwatchError(f"{path.resolve()} is not what was published; delete it and try again")
    return path.parent


def read_vocabulary(folder: Path) -> dict[str, int]:
    """Each piece's row in the embeddings."""
    try:
        if not (folder / _TOKENIZER).exists():
            pieces = (folder / "vocab.txt").read_text("utf-8-sig").removesuffix("\n").split("\n")
            return {piece: row for row, piece in enumerate(pieces)}
        vocabulary = msgspec.json.decode((folder / _TOKENIZER).read_bytes())["model"]["vocab"]
        return msgspec.convert(vocabulary, dict[str, int])
    except (OSError, ValueError, LookupError, TypeError):
        raise SpanwatchError(f"{folder} has no WordPiece vocabulary in {_TOKENIZER} or vocab.txt") from None


def read_embeddings(folder: Path) -> np.ndarray:
    """float32[pieces, width]: a BERT-like model's input embeddings. The rest of its file is not read."""
    safetensors = import_extra("safetensors", "knowledge", "building knowledge")
    try:
        with safetensors.safe_open(folder / _WEIGHTS, "np") as file:
            names: list[str] = file.keys()
            found = [file.get_tensor(name) for name in names if name.endswith("word_embeddings.weight")]
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise SpanwatchError(f"can't read {folder / _WEIGHTS}: {error}") from None
    if len(found) != 1 or found[0].ndim != 2 or not np.isfinite(found[0]).all():
        raise SpanwatchError(f"{folder / _WEIGHTS} has no word embeddings as a BERT model has")
    return found[0].astype(np.float32, copy=False)
