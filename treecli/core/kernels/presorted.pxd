cimport cython
from treecli.core.kernels.criteria cimport Criterion
from treecli.core.kernels.cuts cimport CutSearch
from treecli.core.kernels.histogram_search cimport HistogramSearch


@cython.final
cdef class LevelSearch:
    cdef Criterion criterion
    cdef CutSearch cut_search
    cdef HistogramSearch histogram_search
    cdef int[:, ::1] order
    cdef int[::1] row_indices, branch
    cdef double[::1] weights, residuals
    cdef long long[::1] starts, stops, bin_start
    cdef unsigned char[::1] is_nominal
    cdef bint is_unweighted, skips_dominated_splits
    cdef Py_ssize_t start, stop, non_missing_stop

    cdef void set_branch(
        self, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t stop, int branch
    ) noexcept nogil
    cdef inline void init_node(self, Py_ssize_t node) noexcept nogil
    cdef inline bint init_feature(self, Py_ssize_t feature) noexcept nogil
    cdef void search_categories(self, Py_ssize_t feature) noexcept nogil
    cdef double compute_split_info(self, Py_ssize_t feature) noexcept nogil
