"""Fine-tuning as Caffe does: from a solver to a compiled model."""
