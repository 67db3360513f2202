"""The .pathemb container: arrays and JSON, versioned, checksummed, and opened by memory mapping.

A file is the magic line, the arrays on 64-byte boundaries, the JSON, and a footer with the JSON's length, the format
version, and the XXH3 checksum of everything before the footer.
"""

import json
import mmap
import struct
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.files import FilePath, replacing

FORMAT = 1
_MAGIC = b"\x89pathemb\r\n\x1a\n"
_FOOTER = struct.Struct("<QQQ")
_ALIGNMENT = 64


def save(path: FilePath, content: dict[str, Any]) -> None:
    """`content` is JSON in which any value may be an array. One that occurs twice is stored once."""
    checksum, stored = xxhash.xxh3_64(), {}
    with replacing(path) as temporary, temporary.open("wb") as file:
        written = 0

        def put(data: Any) -> None:
            nonlocal written
            checksum.update(data)
            written += file.write(data)

        def store(array: Array) -> dict[str, Any]:
            identity = array.ctypes.data, array.dtype, array.shape, array.strides
            if identity not in stored:
                put(bytes(-written % _ALIGNMENT))
                stored[identity] = array, [written, array.dtype.str, array.shape]
                put(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            return {"\0array": stored[identity][1]}

        put(_MAGIC)
        put(text := json.dumps(content, default=store).encode())
        file.write(_FOOTER.pack(len(text), FORMAT, checksum.intdigest()))


def load(path: FilePath) -> dict[str, Any]:
    """Arrays are views of the file. Writing to one changes only this process's copy."""
    try:
        with Path(path).open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise PathembError(f"{path} is not a pathemb file. `pathemb train` writes one.")
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise PathembError(f"Cannot read {path}: {error.strerror}. Check the name.") from error
    end = max(len(memory) - _FOOTER.size, 0)
    length, version, checksum = _FOOTER.unpack(memory[end:].ljust(_FOOTER.size))
    if xxhash.xxh3_64_intdigest(memoryview(memory)[:end]) != checksum or not 0 < length <= end or version < 1:
        raise PathembError(f"{path} is damaged or cut short: its checksum does not match. Restore it, or train again.")
    if version > FORMAT:
        raise PathembError(f"{path} is in format {version}, from a newer pathemb; this one reads {FORMAT}. Upgrade.")

    def restore(value: dict[str, Any]) -> Any:
        if "\0array" not in value:
            return value
        offset, dtype, shape = value["\0array"]
        return np.frombuffer(memory, dtype, int(np.prod(shape)), offset).reshape(shape)

    return dict(json.loads(memory[end - length : end], object_hook=restore))
