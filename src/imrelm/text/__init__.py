"""Free text: TF-IDF of n-grams, and a sparse read-out whose scores the layers take as inputs."""
