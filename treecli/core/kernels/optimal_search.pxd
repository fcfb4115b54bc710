from treecli.core.kernels.stumps cimport StumpSearch
from treecli.core.kernels.axis_histograms cimport AxisHistograms
