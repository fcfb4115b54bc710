"""Histogram-based tree growth, for CART, forests, boosting, refined trees and cluster training."""
