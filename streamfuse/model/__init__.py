"""The maths of Pal et al. (2012) as jitted functions: mappings, values, times and their distributions."""
