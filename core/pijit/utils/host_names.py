"""The names of the pure NumPy functions that are host ops, by their module.

They are here so that reading them imports no compiler.
"""

SIZED_BY_SHAPES = {
    "numpy": """
        argpartition argsort array_equiv bartlett blackman block choose diagflat
        ediff1d fix geomspace hamming hanning i0 interp iscomplex isin isneginf isposinf isreal
        kaiser kron lexsort logspace median nanargmax nanargmin nanmax nanmedian nanmin
        nanpercentile nanquantile packbits partition percentile polyadd polyder polyfit polyint
        polysub quantile ravel_multi_index resize sort sort_complex tril_indices_from
        triu_indices_from unpackbits unwrap vander
    """,
    "numpy.linalg": """
        cholesky cond cross det eigh eigvalsh inv matrix_norm matrix_power matrix_rank multi_dot
        outer pinv qr slogdet solve svd svdvals tensorinv tensorsolve vector_norm
    """,
    "numpy.fft": """
        fft fft2 fftfreq fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftfreq
        rfftn
    """,
}
SIZED_BY_DATA = {
    "numpy": """
        delete histogram histogram2d histogram_bin_edges histogramdd insert intersect1d polymul
        setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse unique_values
    """,
    "numpy.linalg": "lstsq",
}
