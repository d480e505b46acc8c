"""Networks and estimators: tensors in, tensors out."""
