"""Array-based trees and ensembles, and the routing of rows through them."""
