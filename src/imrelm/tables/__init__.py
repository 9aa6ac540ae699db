"""Tables as people have them: files and frames, their columns, and the encoder."""
