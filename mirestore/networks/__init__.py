"""How a network meets a burst, in training and in comparisons alike. It imports no framework until one is used."""
