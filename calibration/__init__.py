"""Fitting a bundle to data, without gradients."""
