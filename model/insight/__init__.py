"""What a model can say beside its prediction: why, how new a sample is, and which labels are worth a look."""
