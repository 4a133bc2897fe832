"""The examples' pretrained models, which are downloaded once and then kept by the hub's client."""

from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError


@pytest.fixture(scope="session")
def download():
    def folder_of(model, *filenames):
        try:
            paths = [huggingface_hub.hf_hub_download(model, filename) for filename in filenames]
        except LocalEntryNotFoundError as error:
            pytest.skip(f"the Hugging Face hub cannot be reached: {error}")
        return Path(paths[0]).parent

    return folder_of
