"""Models fitted to features: Gaussian mixtures, independent components and Gabor filter sets.

`gmm` and `ica` implement the algorithms, and can be read without their numba inner loops, which are
in `gmm_kernels` and `ica_kernels`.
"""
