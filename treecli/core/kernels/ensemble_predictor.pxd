from treecli.core.kernels.routing cimport Router
