"""Finds a pretrained model's files for the examples: in a folder, or else on the Hugging Face hub."""

import json
import sys
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from mxlite import MXNetError, nd


def exit_for_missing_extra(error: ImportError) -> NoReturn:
    sys.exit(f"{error}\nThe examples need further packages: run `pip install '.[examples]'` in mxlite's checkout.")


try:
    import huggingface_hub
except ImportError as error:
    exit_for_missing_extra(error)


class Model:
    def __init__(self, name: str, folder: Path | None = None) -> None:
        self.name, self.folder = name, folder

    def file(self, filename: str) -> Path:
        if self.folder:
            if not (self.folder / filename).is_file():
                sys.exit(f"{self.folder} has no {filename}; expected the files of {self.name}")
            return self.folder / filename
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, filename))
        except Exception as error:  # The client lets those of its HTTP library through.
            sys.exit(f"cannot download {filename} of {self.name}: {error}\nUse --weights to read a folder instead.")

    def settings(self, filename: str) -> Any:
        try:
            return json.loads((path := self.file(filename)).read_bytes())
        except ValueError as error:
            sys.exit(f"{path} is not JSON: {error}")

    def weights(self) -> dict[str, nd.NDArray]:
        try:
            arrays = nd.load(self.file("model.safetensors"))
        except MXNetError as error:
            sys.exit(str(error))
        assert isinstance(arrays, dict)
        return {name: array for name, array in arrays.items() if array.dtype == np.float32}
