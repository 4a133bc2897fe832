"""The helpers of `mxnet.gluon.utils` with which GluonNLP finds and stores its files."""

from os import replace as replace_file

from mxlite._support.download import repository_url

__all__ = ["_get_repo_file_url", "_get_repo_url", "replace_file"]


def _get_repo_url() -> str:
    return repository_url("")


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return repository_url(f"{namespace}/{filename}")
