"""A bundle as one ONNX file, which runs without Python and torch."""
