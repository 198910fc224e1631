"""The kinds of value, one to a file.

Kernels hold every value as a *point*: a pair of floats, in a complex number. A kind says how raw values
become
points and back (`interface.Kind`), and how far apart two points are (`geometry`).
"""
