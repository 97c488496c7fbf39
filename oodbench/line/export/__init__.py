"""`oodbench export`: from a row of a run to a bundle or an ONNX file."""
