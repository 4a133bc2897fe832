"""Calls of libraries that speak the Array API. SciPy reads its switch on import, so they run in a process of their own.

It prints, as JSON, how each call differs between our arrays and NumPy's: null where it does not.
"""

import json
import traceback

import numpy
import sklearn
from einops import array_api as einops
from scipy import fft, special, stats
from scipy.cluster import hierarchy, vq
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, naive_bayes, preprocessing
from sklearn.metrics import pairwise

from mxlite import np


def scikit_learn(x, y, labels):
    pca = decomposition.PCA(3, svd_solver="full").fit(x)
    lda = discriminant_analysis.LinearDiscriminantAnalysis().fit(x, labels)
    yield from (pca.transform(x), pca.score_samples(x), lda.predict(x), lda.predict_proba(x))
    yield linear_model.Ridge(solver="svd").fit(x, y).predict(x)
    yield preprocessing.StandardScaler().fit(x, sample_weight=y).transform(x)
    for scaler in preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler, preprocessing.Normalizer:
        yield scaler().fit_transform(x)
    for kernel in pairwise.rbf_kernel, pairwise.polynomial_kernel, pairwise.chi2_kernel, pairwise.cosine_similarity:
        yield kernel(x, x[:7])
    yield naive_bayes.GaussianNB().fit(x, labels).predict(x)
    yield metrics.f1_score(labels, labels % 2, average=None)


def scipy(x, y, labels):
    yield from (special.erf(x), special.gammaln(x), special.xlogy(x, x), special.logsumexp(x, 1), special.softmax(x))
    yield from (stats.zscore(x), stats.skew(x), stats.rankdata(y), *stats.ttest_ind(x, x**2), *stats.pearsonr(y, y**2))
    yield special.xlogy(x, x.mean())
    yield from (fft.fft(x), fft.irfft(fft.rfft(y)), fft.dct(x), fft.fftshift(x))
    yield from (vq.whiten(x), *vq.vq(x, x[:3]), *vq.kmeans2(x, x[:3]), hierarchy.linkage(x, "ward"))


def rearrangements(x, y, labels):
    yield einops.rearrange([x, x * 2], "n (a b) c -> b (c a) n", a=4)
    yield einops.reduce(x, "(a b) c -> c a", "mean", a=4)
    yield einops.repeat(x, "a b -> a k b", k=2)
    yield from einops.unpack(*einops.pack([x, y], "a *"), "a *")


def difference(calls):
    rng = numpy.random.default_rng(0)
    try:
        # Decompositions amplify the last bit of a sum.
        for dtype, tolerance in ("float64", 1e-9), ("float32", 1e-4):
            given = rng.random((40, 5), dtype), rng.random(40, dtype), numpy.arange(40) % 3
            pairs = zip(calls(*map(np.array, given)), calls(*given), strict=True)
            for place, (ours, theirs) in enumerate(pairs):
                assert ours.__array_namespace__() is np, (place, type(ours))
                numpy.testing.assert_allclose(
                    ours.asnumpy(), theirs, tolerance, tolerance, err_msg=f"result {place}", strict=True
                )
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    sklearn.set_config(array_api_dispatch=True)
    libraries = {"scikit-learn": scikit_learn, "scipy": scipy, "einops": rearrangements}
    print(json.dumps({name: difference(calls) for name, calls in libraries.items()}))
