"""Cross-validated comparisons of methods and their peers."""
