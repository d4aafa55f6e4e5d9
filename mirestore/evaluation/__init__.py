"""How good a result is: simulated bursts, metrics, baselines, comparisons and public data sets."""
