"""Where rows come from. Training sees them only through `summary`, `sample` and `reduce`."""
