"""`mxnet.runtime`: what the build has."""

from typing import NamedTuple

from mxlite._runtime.config import available_backends

__all__ = ["Feature", "Features", "feature_list"]


class Feature(NamedTuple):
    name: str
    enabled: bool


def feature_list() -> list[Feature]:
    absent = ["CUDA", "CUDNN", "NCCL", "TENSORRT", "DIST_KVSTORE", "OPENCV", "TVM_OP"]
    return [
        Feature("MKLDNN", "onednn" in available_backends()),
        Feature("INT64_TENSOR_SIZE", True),
        *(Feature(name, False) for name in absent),
    ]


class Features(dict[str, Feature]):
    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def is_enabled(self, feature_name: str) -> bool:
        return feature_name.upper() in self and self[feature_name.upper()].enabled
