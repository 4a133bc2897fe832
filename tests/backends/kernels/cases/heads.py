"""Loss heads, and the other spellings of common layers."""

from tests.backends.kernels.case import Case, f32

IMAGE = f32(2, 8, 4, 6)
SCORES, CLASSES = f32(3, 5), f32(3, low=0, high=5, whole=True)
STATISTICS = [f32(8), f32(8), f32(8), f32(8, low=0.5)]

CASES = [
    Case("SoftmaxOutput", [SCORES, CLASSES]),
    Case("SoftmaxOutput", [IMAGE, f32(2, 24)], multi_output=True),
    Case("SoftmaxActivation", [IMAGE]),
    Case("LinearRegressionOutput", [IMAGE, IMAGE]),
    Case("MAERegressionOutput", [SCORES, SCORES]),
    Case("LogisticRegressionOutput", [SCORES, SCORES]),
    Case("SVMOutput", [SCORES, CLASSES]),
    Case("MakeLoss", [SCORES], grad_scale=2),
    Case("make_loss", [SCORES]),
    Case("softmax_cross_entropy", [SCORES, CLASSES]),
    Case("Crop", [IMAGE, f32(1, 1, 2, 3)], offset=(1, 2), accepts="loops"),
    Case("Convolution_v1", [IMAGE, f32(4, 8, 3, 3), f32(4)], kernel=(3, 3), num_filter=4, accepts="loops"),
    Case("BatchNorm_v1", [IMAGE, *STATISTICS], accepts="loops"),
    Case("_contrib_SyncBatchNorm", [IMAGE, *STATISTICS], key="a", fix_gamma=False, accepts="loops"),
    Case("_contrib_BatchNormWithReLU", [IMAGE, *STATISTICS], fix_gamma=False),
    Case("IdentityAttachKLSparseReg", [SCORES, f32(5)]),
    Case("FullyConnected", [SCORES, f32(7, 5), f32(7, 1)], num_hidden=7, accepts="loops onednn"),
    Case("Pooling", [IMAGE], kernel=(3, 2), stride=(2, 1), layout="NHWC"),
    Case("Pooling_v1", [IMAGE], kernel=(2, 2), pad=(1, 1)),
    Case("Pooling_v1", [IMAGE], kernel=(2, 2), accepts="loops"),
]
