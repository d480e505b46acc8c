"""What the crop map, embeddings and field regression share."""
