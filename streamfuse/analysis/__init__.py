"""Work in hindsight: whole histories, baselines, evaluation, simulation and plots."""
