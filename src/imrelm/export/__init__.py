"""A fitted model for other programs and for people: ONNX, plots and the report."""
