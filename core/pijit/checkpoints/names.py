"""The names that ``pure`` allows: of modules' attributes, and of those of objects by class."""

_MODULES = {
    "builtins": """
        abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict divmod
        Ellipsis enumerate filter float format frozenset getattr hasattr hex int isinstance
        issubclass iter len list map max min next NotImplemented object oct ord pow property range
        repr reversed round set setattr slice sorted staticmethod str sum super tuple type zip
    """,
    "abc": "ABC abstractmethod",
    "bisect": "bisect bisect_left bisect_right insort insort_left insort_right",
    "cmath": "acos asin atan cos cosh exp isclose log phase polar rect sin sinh sqrt tan tanh",
    "collections": "Counter defaultdict deque namedtuple OrderedDict",
    "collections.abc": "Callable Iterable Mapping Sequence",
    "contextlib": "contextmanager",
    "copy": "copy deepcopy",
    "dataclasses": "dataclass field replace",
    "enum": "auto Enum IntEnum",
    "functools": "partial reduce wraps",
    "heapq": "heapify heappop heappush heappushpop heapreplace nlargest nsmallest",
    "itertools": """
        accumulate chain combinations combinations_with_replacement compress count cycle dropwhile
        filterfalse groupby islice pairwise permutations product repeat starmap takewhile
        zip_longest
    """,
    "math": """
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf
        erfc exp exp2 expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot isclose isfinite
        isinf isnan isqrt lcm ldexp lgamma log log10 log1p log2 modf nextafter perm pow prod radians
        remainder sin sinh sqrt tan tanh trunc ulp
    """,
    "numbers": "Complex Integral Number Real",
    "operator": """
        abs add and_ eq floordiv ge getitem gt iadd imul index invert isub itemgetter le lshift lt
        matmul mod mul ne neg not_ or_ pow rshift sub truediv xor
    """,
    "pijit": "jit",
    "sys": "maxsize",
    "types": "SimpleNamespace",
    "typing": "NamedTuple TYPE_CHECKING",
    "numpy": """
        all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax
        argmin argpartition argsort argwhere around array array2string array_equal array_equiv
        array_split asanyarray asarray ascontiguousarray asfortranarray asmatrix astype atleast_1d
        atleast_2d atleast_3d average bartlett bincount blackman block bool bool_ broadcast_arrays
        broadcast_shapes broadcast_to c_ can_cast cdouble choose clip column_stack complex128
        complex64 complexfloating compress concat concatenate convolve copy copyto corrcoef
        correlate count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum datetime64
        delete diag diag_indices diag_indices_from diagflat diagonal diff digitize dot double dsplit
        dstack dtype ediff1d einsum einsum_path empty empty_like errstate expand_dims extract eye
        False_ fill_diagonal finfo fix flatnonzero flip fliplr flipud float16 float32 float64
        floating fromfunction fromiter full full_like generic geomspace gradient half hamming
        hanning histogram histogram2d histogram_bin_edges histogramdd hsplit hstack i0 identity
        iinfo imag indices inexact inner insert int16 int32 int64 int8 int_ intc integer interp
        intersect1d intp isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj
        isscalar issubdtype iterable ix_ kaiser kron lexsort linspace logspace longdouble longlong
        matrix matrix_transpose max may_share_memory mean median meshgrid mgrid min moveaxis
        nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
        nanpercentile nanprod nanquantile nanstd nansum nanvar ndarray ndenumerate ndim ndindex
        nditer newaxis nonzero number ogrid ones ones_like outer packbits pad partition percentile
        permute_dims piecewise place poly poly1d polyadd polyder polydiv polyfit polyint polymul
        polysub polyval prod promote_types ptp put put_along_axis putmask quantile r_ ravel
        ravel_multi_index real real_if_close repeat reshape resize result_type roll rollaxis roots
        rot90 round row_stack s_ searchsorted select setdiff1d seterr setxor1d shape shares_memory
        signedinteger sinc single size sort split squeeze stack std sum swapaxes take
        take_along_axis tensordot tile timedelta64 trace transpose trapezoid tri tril tril_indices
        trim_zeros triu triu_indices True_ uint uint16 uint32 uint64 uint8 union1d unique unpackbits
        unravel_index unsignedinteger unstack unwrap vander var vdot vectorize vsplit vstack where
        zeros zeros_like
    """,
    "numpy.fft": """
        fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn
        rfft rfft2 rfftfreq rfftn
    """,
    "numpy.lib": "",
    "numpy.lib.stride_tricks": "sliding_window_view",
    "numpy.linalg": """
        cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv LinAlgError lstsq matmul
        matrix_norm matrix_power matrix_rank multi_dot norm outer pinv qr slogdet solve svd svdvals
        tensordot tensorinv tensorsolve trace vecdot vector_norm
    """,
    "scipy": "",
    "scipy.constants": "",
    "scipy.fft": """
        dct dctn dst dstn fft fft2 fftfreq fftn fftshift idct idctn idst idstn ifft ifft2 ifftn
        ifftshift irfft irfft2 irfftn rfft rfft2 rfftfreq rfftn
    """,
    "scipy.linalg": """
        block_diag cho_factor cho_solve cholesky det eig eigh expm inv lstsq lu lu_factor norm pinv
        qr solve solve_banded solve_triangular sqrtm svd toeplitz
    """,
    "scipy.ndimage": """
        convolve convolve1d correlate gaussian_filter gaussian_filter1d laplace map_coordinates
        sobel uniform_filter
    """,
    "scipy.signal": "convolve convolve2d correlate correlate2d fftconvolve lfilter",
    "scipy.spatial": "",
    "scipy.spatial.distance": "cdist pdist squareform",
    "scipy.special": "comb factorial log_softmax logsumexp softmax",
}
DRAWS = """
    beta binomial bytes chisquare choice dirichlet exponential f gamma geometric gumbel
    hypergeometric laplace logistic lognormal logseries multinomial multivariate_normal
    negative_binomial noncentral_chisquare noncentral_f normal pareto permutation poisson power
    random rayleigh shuffle standard_cauchy standard_exponential standard_gamma standard_normal
    standard_t triangular uniform vonmises wald weibull zipf
"""
LEGACY_DRAWS = f"{DRAWS} get_state rand randint randn random_sample seed"
PYTHON_DRAWS = """
    betavariate choice choices expovariate gammavariate gauss getrandbits getstate lognormvariate
    normalvariate paretovariate randint random randrange sample seed setstate shuffle triangular
    uniform vonmisesvariate weibullvariate
"""
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
SEEDERS = frozenset(("default_rng", "seed", "RandomState", "Random", *BIT_GENERATORS))
"""With no seed, these ask the system for one."""
_MODULES["numpy.random"] = f"{LEGACY_DRAWS} Generator {' '.join(SEEDERS - {'Random'})}"
_MODULES["random"] = f"{PYTHON_DRAWS} Random"
UFUNC_MODULES = frozenset(("numpy", "scipy.special", "math", "cmath", "scipy.constants"))
"""All their ufuncs and their float constants are allowed too."""

_ARRAY = """
    all any argmax argmin argpartition argsort astype base byteswap choose clip compress conj
    conjugate copy cumprod cumsum diagonal dot dtype fill flags flat flatten imag item itemsize max
    mean min mT nbytes ndim nonzero partition prod put ravel real repeat reshape round searchsorted
    shape size sort squeeze std strides sum swapaxes T take tobytes tolist trace transpose var view
"""
_INT = "bit_count bit_length conjugate denominator imag numerator real"
_TEXT = """
    capitalize center count endswith find index isalnum isalpha isdigit islower isspace isupper join
    ljust lower lstrip partition removeprefix removesuffix replace rfind rindex rjust rpartition
    rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill
"""
_DICT = "clear copy fromkeys get items keys pop popitem setdefault update values"
_SET = "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
_LIST = "append clear copy count extend index insert pop remove reverse"
_ATTRIBUTES = {
    "builtins.BaseException": "args",
    "builtins.bool": _INT,
    "builtins.bytearray": f"{_TEXT} {_LIST} decode hex",
    "builtins.bytes": f"{_TEXT} decode hex",
    "builtins.complex": "conjugate imag real",
    "builtins.dict": _DICT,
    "builtins.float": "as_integer_ratio conjugate hex imag is_integer real",
    "builtins.frozenset": _SET,
    "builtins.int": _INT,
    "builtins.list": f"{_LIST} sort",
    "builtins.object": "",
    "builtins.range": "count index start step stop",
    "builtins.set": f"{_SET} add clear difference_update discard pop remove update",
    "builtins.slice": "indices start step stop",
    "builtins.str": f"{_TEXT} encode format isnumeric",
    "builtins.tuple": "count index",
    "collections.Counter": f"{_DICT} elements most_common subtract total",
    "collections.OrderedDict": f"{_DICT} move_to_end",
    "collections.defaultdict": _DICT,
    "collections.deque": f"{_LIST} appendleft extendleft maxlen popleft rotate",
    "itertools.chain": "from_iterable",
    "numpy.Generator": f"{DRAWS} integers permuted",
    "numpy.RandomState": LEGACY_DRAWS,
    "numpy.dtype": "char itemsize kind name names shape str type",
    "numpy.finfo": "bits eps epsneg max min precision resolution smallest_normal tiny",
    "numpy.flagsobj": "c_contiguous contiguous f_contiguous owndata writeable",
    "numpy.flatiter": "copy",
    "numpy.iinfo": "bits max min",
    "numpy.matrix": f"{_ARRAY} A A1 H I",
    "numpy.ndarray": _ARRAY,
    "numpy.nditer": "finished index iternext multi_index",
    "numpy.poly1d": "c coeffs deriv integ order r roots",
    "numpy.ufunc": "accumulate at outer reduce reduceat",
    "operator.itemgetter": "",
    "random.Random": PYTHON_DRAWS,
    **{f"numpy.{each}": "" for each in BIT_GENERATORS},
}
MODULES = {module: frozenset(text.split()) for module, text in _MODULES.items()}
ATTRIBUTES = {cls: frozenset(text.split()) for cls, text in _ATTRIBUTES.items()}
