"""A sentence encoder, which turns texts into vectors of their meaning. It needs the extra `text`."""

import json
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.features.cache import VectorCache
from pathemb.threads import ThreadPool

Report = Callable[[int, int], None]  # Takes how many texts have been encoded, and how many there are to encode.

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")  # Fastest first.
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 256
_TEXTS_AT_ONCE = 256
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"


class SentenceEncoder:
    """An ONNX model and its tokenizer.

    Attributes:
        name: Its name on the Hugging Face Hub, or the full path of its folder.
        digest: A hash of its files.
        width: The length of its vectors.
    """

    def __init__(self, name: str, folder: Path) -> None:
        import onnxruntime

        network = _network_in(folder)
        if network is None or not (folder / _TOKENIZER).is_file():
            raise _not_onnx(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each of our threads encodes texts of its own.
        options.log_severity_level = 4
        self.name = name
        try:
            self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            self._tokenizer = _open_tokenizer(folder / _TOKENIZER)
            self._uses_first_token = _pools_first_token(folder)
            self.width = len(self._encode_one("a"))
        except Exception as error:  # Neither library has a common base for its errors.
            raise PathembError(
                f"The encoder {name} cannot be run: {_first_line(error)} Name a sentence encoder, such as {_EXAMPLE}."
            ) from error
        self.digest = _digest([network, folder / _TOKENIZER, folder / _POOLING])

    def encode(self, texts: pl.Series, threads: ThreadPool, report: Report | None = None) -> Array:
        """A row for each text, which is NaN if the text is missing. No text is encoded twice, even across runs."""
        distinct = texts.drop_nulls().unique(maintain_order=True)
        vectors = np.full((len(distinct) + 1, self.width), np.nan, np.float32)
        with VectorCache(self.digest) as cache:
            new = np.flatnonzero(~cache.fetch(distinct, vectors))
            for start in range(0, len(new), _TEXTS_AT_ONCE):
                if report:
                    report(start, len(new))
                rows = new[start : start + _TEXTS_AT_ONCE]
                vectors[rows] = self._encode_all(distinct.gather(rows).to_list(), threads)
                cache.store(distinct.gather(rows), vectors[rows])
        if report and len(new):
            report(len(new), len(new))
        rows_of_texts = texts.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=pl.Int64)
        return vectors.take(rows_of_texts.fill_null(-1).to_numpy(), axis=0)

    def _encode_all(self, texts: list[str], threads: ThreadPool) -> Array:
        vectors = np.empty((len(texts), self.width), np.float32)

        def encode(number: int) -> None:
            vectors[number] = self._encode_one(texts[number])

        threads.run(encode, len(texts))
        return vectors

    def _encode_one(self, text: str) -> Array:
        # A quantised model rounds by the range of its whole batch. Alone, a text always gets the same vector.
        tokens = self._tokenizer.encode(text)
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {name: np.array([given[name]], np.int64) for name in self._inputs}
        output = self._session.run(None, inputs)[0][0]
        if output.ndim == 1:
            return np.asarray(output)
        return np.asarray(output[0] if self._uses_first_token else output.mean(axis=0))


@lru_cache(maxsize=2)
def open_encoder(name: str) -> SentenceEncoder:
    """The encoder in a folder or, failing that, the one with this name on the Hugging Face Hub."""
    if not all(map(find_spec, _LIBRARIES)):
        raise PathembError(f'The encoder {name} needs the extra called text. Install it with: pip install ".[text]"')
    folder = Path(name).expanduser()
    if folder.is_dir():
        return SentenceEncoder(str(folder.resolve()), folder)
    return SentenceEncoder(name, _download(name))


def _download(name: str) -> Path:
    """The folder with the hub's files. Only one network is fetched, and nothing once it is there."""
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

    try:
        tokenizer = try_to_load_from_cache(name, _TOKENIZER)
        if isinstance(tokenizer, str) and _network_in(Path(tokenizer).parent):
            return Path(tokenizer).parent
        files = set(list_repo_files(name))
        network = next((each for each in _NETWORKS if each in files), None)
        if network is None or _TOKENIZER not in files:
            raise _not_onnx(name)
        # The network comes last, so that a download which is cut short does not look whole.
        for file in (_TOKENIZER, _POOLING, f"{network}_data", network):
            if file in files:
                hf_hub_download(name, file)
        return Path(hf_hub_download(name, _TOKENIZER)).parent
    except PathembError:
        raise
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        raise PathembError(
            f"The encoder {name} is not a folder, and cannot be fetched from the Hugging Face Hub: "
            f"{_first_line(error)} Check the name and the connection, or download the model and name its folder."
        ) from error


def _not_onnx(name: str) -> PathembError:
    return PathembError(
        f"The encoder {name} lacks {_TOKENIZER} or onnx/model.onnx. Name a model in ONNX form, such as {_EXAMPLE}."
    )


def _network_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)


def _open_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    truncation = {"max_length": _MOST_TOKENS, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    definition = json.loads(file.read_bytes()) | {"padding": None, "truncation": truncation}
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # A step of its own since version 1.


def _pools_first_token(folder: Path) -> bool:
    file = folder / _POOLING
    return file.is_file() and bool(json.loads(file.read_bytes()).get("pooling_mode_cls_token"))


def _digest(files: list[Path]) -> str:
    digest = xxhash.xxh3_128()
    for file in files:
        if file.is_file():
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _first_line(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return line.rstrip(".") + "."
