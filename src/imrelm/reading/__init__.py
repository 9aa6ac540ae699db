"""Files and frames as people have them, read into typed columns."""
